#include "ctrl/ike/child_sas.h"

#include <search.h>

#include "ctrl/ike/calls/pairs.h"
#include "ctrl/ike/initiate.h"
#include "ctrl/ike/narrow.h"
#include "ctrl/ike/waiters.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

#define SPI_MIN 256		/* RFC 4303 2.1 */
#define EXPIRY_GRACE_SECONDS 60 /* charon may put off a rekey by 15 s, more than once */
#define REKEY_AGAIN_AFTER (25 * SECOND)
#define CONFIRM_PERIOD (2 * MILLISECOND)
#define CONFIRM_TIME_MAX (200 * MILLISECOND) /* for the peer to act on our answer */

static int compare_keys(const void *one, const void *other)
{
	const struct sa_key *a = one, *b = other;

	return ORDER(a->spi, b->spi) ?: address_order(&a->destination, &b->destination);
}

struct child_sa *child_sa_find(const struct ike *ike, uint32_t spi,
			       const struct ip_address *destination)
{
	struct child_sa **found =
		tfind(&(struct sa_key){spi, *destination}, &ike->sas, compare_keys);

	return found ? *found : NULL;
}

static bool is_manual_spi(const struct config *config, uint32_t spi)
{
	for (uint32_t i = 0; i < config->tunnel_count; i++)
		if (config->tunnels[i].esp.sa[INBOUND].spi == spi ||
		    config->tunnels[i].ah.sa[INBOUND].spi == spi)
			return true;
	return false;
}

/* Nothing is reserved. If two negotiations draw the same one, child_sa_add() refuses the later. */
uint32_t child_sa_new_spi(const struct ike *ike, const struct wire_call *call)
{
	struct ip_address local = address_from_wire(&call->destination);
	uint32_t spi;

	do
		spi = arc4random();
	while (spi < SPI_MIN || child_sa_find(ike, spi, &local) ||
	       is_manual_spi(ike->gateway->config, spi));
	return spi;
}

/* False if the dataplane lacks it. */
static bool find_suite(const struct wire_keys *keys, struct crypto_suite *suite)
{
	*suite = (struct crypto_suite){keys->ah ? cipher_algorithm_find("null") : NULL,
				       .esn = keys->esn};
	for (size_t i = 0; i < cipher_algorithm_count && !keys->ah; i++) {
		const struct cipher_algorithm *row = &cipher_algorithms[i];

		if (row->ike_id == keys->cipher &&
		    row->key_length + row->salt_length == keys->cipher_key_length)
			suite->cipher = row;
	}
	for (size_t i = 0; i < integrity_algorithm_count; i++) {
		const struct integrity_algorithm *row = &integrity_algorithms[i];

		if (row->ike_id == keys->integrity && row->key_length == keys->integrity_key_length)
			suite->integrity = row;
	}
	return suite->cipher && (suite->integrity || !(keys->integrity || keys->ah));
}

static struct endpoints ends_of(const struct wire_host *source, const struct wire_host *destination,
				bool inbound, bool udp)
{
	const struct wire_host *local = inbound ? destination : source;
	const struct wire_host *remote = inbound ? source : destination;

	return (struct endpoints){address_from_wire(local), address_from_wire(remote),
				  udp ? local->port : 0, udp ? remote->port : 0};
}

/* Three quarters of the hard limit, unless a soft one is set. */
static uint64_t soft_limit(uint64_t soft, uint64_t hard)
{
	return soft ? soft : hard - hard / 4;
}

/* Up to a tenth early, so that the two ends seldom start at once. */
static uint64_t rekey_delay(const struct config_tunnel *config)
{
	uint64_t delay = config->ike->rekey_seconds * SECOND;
	uint64_t limit = soft_limit(config->soft.seconds * SECOND, config->hard.seconds * SECOND);

	if (limit && limit < delay)
		delay = limit;
	return delay - delay / 10000 * arc4random_uniform(1000);
}

void child_sa_notify(const struct child_sa *sa, enum wire_notice_kind kind, struct wire_host peer)
{
	charon_notify(
		&sa->child->tunnel->ike->charon,
		&(struct wire_notice){kind, sa->key.spi, sa->base->sa->ah.key != NULL,
				      address_to_wire(&sa->key.destination, 0), peer,
				      sa->ike_sa ? sa->ike_sa->handle : (struct wire_handle){}});
}

/* charon forgets the request if a rekey of the IKE SA moves the SA just then. */
static void rekey_is_due(TIMER_PARAMETERS, void *argument)
{
	struct child_sa *sa = argument;

	child_sa_notify(sa, WIRE_REKEY, (struct wire_host){});
	timer_set(sa->rekey_timer, REKEY_AGAIN_AFTER);
}

static enum standing standing_of(const struct child_sa *sa)
{
	return sa->ike_sa ? sa->ike_sa->standing : TRUSTED;
}

static void stop_confirming(struct child_sa *sa)
{
	if (sa->child->unconfirmed != sa)
		return;
	sa->child->unconfirmed = NULL;
	event_free(sa->confirm_timer);
}

static void use(struct child_sa *sa)
{
	struct ike_tunnel *tunnel = sa->child->tunnel;

	stop_confirming(sa);
	if (!gateway_tunnel_is_up(tunnel->base) && !sa->base->hard_reached)
		log_info("tunnel \"%s\" is up", tunnel->base->config->name);
	gateway_use_sa(tunnel->ike->gateway, sa->base);
	waiters_review(tunnel);
}

static void suspend(struct child_sa *sa)
{
	struct ike_tunnel *tunnel = sa->child->tunnel;
	bool was_used = sa->base->in_use;

	stop_confirming(sa);
	gateway_suspend_sa(tunnel->ike->gateway, sa->base);
	if (was_used && !gateway_tunnel_is_up(tunnel->base))
		log_info("tunnel \"%s\" is down", tunnel->base->config->name);
}

/* The inbound SA was installed just before the outbound one, so it follows it in the list. */
static void confirm(TIMER_PARAMETERS, void *argument)
{
	struct child_sa *sa = argument;
	const struct child_sa *inbound = LIST_NEXT(sa, link);

	if (!inbound || shared_load(inbound->base->sa->packets) ||
	    gateway_sa_age(sa->base) >= CONFIRM_TIME_MAX)
		use(sa);
}

/*
 * A packet can overtake our answer, and find no SA at the peer. So where the peer called just as we
 * did, or to replace an IKE SA, its new SA is used only once it has sent through it.
 */
static void start_sending(struct child_sa *sa, bool unconfirmed)
{
	struct ike_child *child = sa->child;
	struct event_base *events = child->tunnel->ike->gateway->events;
	uint64_t delay = rekey_delay(child->tunnel->base->config);
	bool asked = sa->ike_sa && sa->ike_sa->child == child && !unconfirmed;
	enum wire_offer offer = child->offer;

	sa->rekey_time = clock_now() + delay;
	sa->rekey_timer = must(evtimer_new(events, rekey_is_due, sa));
	timer_set(sa->rekey_timer, delay);
	if (standing_of(sa) == DOUBTED)
		use(sa);
	if (standing_of(sa) != TRUSTED)
		return;
	bool waits =
		unconfirmed && sa->ike_sa && (child_is_initiating(child) || sa->ike_sa->has_twin);

	child->sending++;
	child->rekey_asked = false;
	if (waits) {
		if (child->unconfirmed) /* the peer asks for one at a time, so it has that one */
			use(child->unconfirmed);
		child->unconfirmed = sa;
		sa->confirm_timer = timer_every(events, CONFIRM_PERIOD, confirm, sa);
	}
	child_came_up(child);
	if (!waits)
		use(sa);
	if (asked)
		pairs_agreed(child, offer);
}

void child_sas_set_standing(struct ike_sa *ike_sa, enum standing standing)
{
	bool was_trusted = ike_sa->standing == TRUSTED;
	struct child_sa *sa;

	ike_sa->standing = standing;
	LIST_FOREACH(sa, &ike_sa->sas, link) {
		if (sa->base->sa->direction == INBOUND)
			continue;
		sa->child->sending += (standing == TRUSTED) - was_trusted;
		if (standing == TRUSTED)
			child_came_up(sa->child);
		if (standing == SILENT)
			suspend(sa);
		else
			use(sa);
	}
}

static bool has_same_selectors(const struct sa *a, const struct sa *b)
{
	bool same = a->selectors->count == b->selectors->count;

	for (uint32_t i = 0; same && i < a->selectors->count; i++)
		same = !memcmp(&a->selectors->items[i], &b->selectors->items[i], SELECTOR_BYTES);
	return same;
}

bool child_sas_are_covered(const struct ike_sa *one, const struct ike_sa *other)
{
	const struct child_sa *sa, *twin;

	LIST_FOREACH(sa, &one->sas, link) {
		LIST_FOREACH(twin, &other->sas, link)
			if (twin->child == sa->child &&
			    has_same_selectors(sa->base->sa, twin->base->sa))
				break;
		if (!twin)
			return false;
	}
	return true;
}

static struct gateway_sa *install(struct child_sa *sa, const struct wire_call *call)
{
	const struct wire_keys *keys = &call->keys;
	struct ike_tunnel *tunnel = sa->child->tunnel;
	const struct config_tunnel *config = tunnel->base->config;
	const struct lifetime soft = {0, soft_limit(config->soft.bytes, config->hard.bytes),
				      soft_limit(config->soft.packets, config->hard.packets)};
	struct sa_spec spec = {
		.direction = keys->inbound ? INBOUND : OUTBOUND,
		.mode = keys->transport ? MODE_TRANSPORT : MODE_TUNNEL,
		.ends = ends_of(&call->source, &call->destination, keys->inbound, keys->udp),
		.cpi = keys->cpi,
		.replay_window = keys->inbound ? config->replay_window : 0,
		.hard = config->hard,
		.selectors = agreed_selectors(&config->selectors, keys),
		.negotiated = true,
	};
	struct sa_protocol_spec *protocol = keys->ah ? &spec.ah : &spec.esp;
	struct gateway_sa *base = NULL;

	if (!spec.hard.seconds)
		spec.hard.seconds = config->ike->rekey_seconds * 11ull / 10 + EXPIRY_GRACE_SECONDS;
	*protocol = (struct sa_protocol_spec){call->spi, {}, keys->cipher_key, keys->integrity_key};
	if (!find_suite(keys, &protocol->suite))
		tunnel_set_reason(tunnel, "the peer chose an algorithm that esplane lacks");
	else if (keys->ah && keys->udp)
		tunnel_set_reason(tunnel, "there is a NAT on the path, which AH cannot pass");
	else if (!spec.selectors.count)
		tunnel_set_reason(tunnel,
				  "the negotiated selectors cover none of the tunnel's traffic");
	else
		base = gateway_create_sa(tunnel->ike->gateway, tunnel->base, &spec, &soft);
	free(spec.selectors.items);
	return base;
}

bool child_sa_add(struct ike *ike, const struct wire_call *call)
{
	struct ike_child *child = child_find(ike, call->keys.reqid);
	const struct sa_key key = {call->spi, address_from_wire(&call->destination)};

	if (!child || child->tunnel->admin_down || key.spi < SPI_MIN ||
	    child_sa_find(ike, key.spi, &key.destination))
		return false;
	struct child_sa *sa = must(malloc(sizeof(*sa)));

	*sa = (struct child_sa){key, child,
				.ike_sa = ike_sa_find(child->tunnel->connection, call->session)};
	sa->base = install(sa, call);
	if (!sa->base) {
		free(sa);
		child_attempt_failed(child, false);
		return false;
	}
	must(tsearch(sa, &ike->sas, compare_keys));
	ike->callers_changed = true;
	sa->base->ike = sa;
	if (sa->ike_sa)
		LIST_INSERT_HEAD(&sa->ike_sa->sas, sa, link);
	if (call->keys.inbound)
		gateway_use_sa(ike->gateway, sa->base);
	else
		start_sending(sa, call->keys.unconfirmed);
	return true;
}

void child_sa_move(struct child_sa *sa, const struct wire_call *call)
{
	struct ike *ike = sa->child->tunnel->ike;
	struct ip_address destination = address_from_wire(&call->moved.destination);
	const struct child_sa *there = child_sa_find(ike, sa->key.spi, &destination);
	struct endpoints ends = ends_of(&call->moved.source, &call->moved.destination,
					sa->base->sa->direction == INBOUND, call->moved.udp);

	if (there && there != sa) {
		child_sa_remove(sa);
		return;
	}
	tdelete(sa, &ike->sas, compare_keys);
	sa->key.destination = destination;
	must(tsearch(sa, &ike->sas, compare_keys));
	if (sa->ike_sa) {
		sa->ike_sa->remote = ends.remote;
		sa->ike_sa->port = ends.remote_port ?: sa->ike_sa->port;
		ike->callers_changed = true;
	}
	gateway_move_sa(ike->gateway, sa->base, &ends);
}

void child_sa_remove(struct child_sa *sa)
{
	struct ike_child *child = sa->child;
	struct ike_tunnel *tunnel = child->tunnel;
	bool counted = sa->rekey_timer && standing_of(sa) == TRUSTED;

	if (sa->rekey_timer) {
		if (child->unconfirmed && child->unconfirmed != sa)
			use(child->unconfirmed);
		suspend(sa);
		event_free(sa->rekey_timer);
	}
	if (sa->ike_sa)
		LIST_REMOVE(sa, link);
	tdelete(sa, &tunnel->ike->sas, compare_keys);
	tunnel->ike->callers_changed = true;
	gateway_remove_sa(tunnel->ike->gateway, sa->base);
	free(sa);
	if (counted && !--child->sending)
		child_went_down(child);
}

void child_sa_remove_all(struct ike_tunnel *tunnel)
{
	LIST_FOREACH_SAFE(sa, &tunnel->base->sas)
		if (sa->ike)
			child_sa_remove(sa->ike);
}

void child_sa_rekey_all(const struct ike_tunnel *tunnel)
{
	const struct gateway_sa *base;

	LIST_FOREACH(base, &tunnel->base->sas, link)
		if (base->ike && base->sa->direction == OUTBOUND &&
		    standing_of(base->ike) == TRUSTED)
			child_sa_notify(base->ike, WIRE_REKEY, (struct wire_host){});
}
