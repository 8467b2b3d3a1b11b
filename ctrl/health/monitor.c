#include "ctrl/health/monitor.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "ctrl/gateway/service.h"
#include "ctrl/gateway/usable.h"
#include "ctrl/util/timer.h"
#include "dataplane/net/boundary.h"
#include "dataplane/net/monitor_ping.h"

#define LOST_AFTER_MS 2000
#define FIRST_PING_MAX_MS 10000u
#define ANSWERS_TO_RECOVER 3u
#define RENEGOTIATION_GAP_MIN (15 * SECOND)
#define RENEGOTIATION_GAP_MAX (240 * SECOND)

static const uint32_t time_bounds[DISTRIBUTION_BOUNDS_MAX + 1] = {
	100,   200,   500,    1000,   2000,   5000,   10000,  20000,   35000,
	50000, 75000, 100000, 150000, 200000, 300000, 500000, 1000000, 2000000};
static const uint32_t burst_bounds[] = {1, 2, 3, 5, 10, 30, 100, 0};

static void observe(struct distribution *distribution, uint32_t value)
{
	unsigned bucket = 0;

	while (distribution->bounds[bucket] && value > distribution->bounds[bucket])
		bucket++;
	distribution->buckets[bucket]++;
	distribution->last = value;
	distribution->min = distribution->count++ ? RTE_MIN(distribution->min, value) : value;
	distribution->max = RTE_MAX(distribution->max, value);
	distribution->sum += value;
}

/* Jitter is the change from one round trip to the next (RFC 3393). */
static void note_answer(struct monitor *monitor, uint32_t round_trip)
{
	if (monitor->round_trips.count)
		observe(&monitor->jitter, labs((long)round_trip - monitor->round_trips.last));
	observe(&monitor->round_trips, round_trip);
	if (monitor->lost_in_a_row)
		observe(&monitor->loss_bursts, monitor->lost_in_a_row);
	monitor->lost_in_a_row = 0;
}

static void settle_pings(struct monitor *monitor, const struct ping_record *record)
{
	uint32_t interval_ms = monitor->tunnel->config->monitor->interval_ms;

	for (; monitor->settled != record->sent; monitor->settled++) {
		uint32_t round_trip =
			shared_load(record->round_trips[monitor->settled % PINGS_AWAITED]);

		if (round_trip) {
			note_answer(monitor, round_trip);
		} else if ((record->sent - monitor->settled) * interval_ms >= LOST_AFTER_MS) {
			monitor->lost++;
			monitor->lost_in_a_row++;
		} else {
			return;
		}
	}
}

static bool is_forbidden(const struct monitor *monitor)
{
	const struct policy *policy = monitor->gateway->policy;
	unsigned version = monitor->to.version;
	uint16_t type = (version == 4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST) << 8;
	const struct flow ping = {monitor->from.bits,	  monitor->to.bits, type, type, version,
				  icmp_protocol(version), FLOW_PORTS_ICMP};

	return policy->has_discard_rule && rule_forbids(policy, policy_lookup(policy, &ping));
}

static void reverse_verdict(struct monitor *monitor)
{
	const char *name = monitor->tunnel->config->name;
	char reason[CONFIG_ERROR_MAX], from[IP_ADDRESS_TEXT_MAX], to[IP_ADDRESS_TEXT_MAX];

	ip_address_format(&monitor->to, to);
	if (is_forbidden(monitor))
		fail(reason, "a discard policy forbids the monitor's pings to %s", to);
	else
		fail(reason, "%s does not answer the monitor's pings from %s", to,
		     ip_address_format(&monitor->from, from));
	monitor->has_failed = !monitor->has_failed;
	monitor->streak = 0;
	monitor->next_renegotiation = 0;
	monitor->renegotiation_gap = RENEGOTIATION_GAP_MIN;
	if (monitor->has_failed)
		log_warning("tunnel \"%s\" is down: %s", name, reason);
	else
		log_info("tunnel \"%s\": %s answers the monitor again", name, to);
	tunnel_set_obstacle(monitor->gateway, monitor->tunnel, OBSTACLE_MONITOR,
			    monitor->has_failed ? reason : NULL);
}

static bool was_heard_since(const struct gateway_tunnel *tunnel, uint64_t time)
{
	const struct gateway_sa *sa;

	LIST_FOREACH(sa, &tunnel->sas, link)
		if (sa->sa->direction == INBOUND && shared_load(sa->sa->last_used) > time)
			return true;
	return false;
}

/* What came before the outage began is no sign of life, or traffic would return to a dead path. */
static void listen_for_peer(struct monitor *monitor, bool answered, uint64_t now)
{
	const struct config_monitor *config = monitor->tunnel->config->monitor;
	uint64_t interval = config->interval_ms * MILLISECOND;
	uint64_t lately = now - RTE_MIN(now, interval * (config->failures + 1));

	if (!answered && !monitor->has_failed && !monitor->streak)
		monitor->outage = now - interval / 2;
	monitor->tunnel->is_heard =
		was_heard_since(monitor->tunnel, RTE_MAX(lately, monitor->outage));
}

/* Any answer counts, however late, so that a slow path is not taken for a dead one. */
static void judge(struct monitor *monitor, const struct ping_record *record)
{
	uint32_t answers = shared_load(record->answers);
	uint32_t failures = monitor->tunnel->config->monitor->failures;
	bool answered = answers != monitor->answers;

	monitor->answers = answers;
	listen_for_peer(monitor, answered, clock_now());
	monitor->streak = answered == monitor->has_failed ? monitor->streak + 1 : 0;
	if (monitor->streak >= (answered ? RTE_MIN(failures, ANSWERS_TO_RECOVER) : failures))
		reverse_verdict(monitor);
}

static void seek_recovery(struct monitor *monitor, uint64_t now)
{
	struct gateway_tunnel *tunnel = monitor->tunnel;

	tunnel_review(monitor->gateway, tunnel);
	if (monitor->streak || now < monitor->next_renegotiation)
		return;
	monitor->next_renegotiation = now + monitor->renegotiation_gap;
	monitor->renegotiation_gap = RTE_MIN(2 * monitor->renegotiation_gap, RENEGOTIATION_GAP_MAX);
	services_renegotiate(monitor->gateway, tunnel);
}

/* A ping that cannot leave this machine says nothing of the path, so none is made. */
static bool ask(struct monitor *monitor)
{
	struct gateway_tunnel *tunnel = monitor->tunnel;

	if (tunnel->obstacles[OBSTACLE_INACTIVE] || !tunnel_can_send(monitor->gateway, tunnel)) {
		monitor->streak = 0;
		return false;
	}
	if (is_forbidden(monitor))
		return true;
	bool sent = dataplane_ping(monitor->gateway->dataplane, tunnel->tunnel, &monitor->from,
				   &monitor->to);

	monitor->sent += sent;
	return sent;
}

static void take_turn(TIMER_PARAMETERS, void *argument)
{
	struct monitor *monitor = argument;
	const struct gateway_tunnel *tunnel = monitor->tunnel;

	settle_pings(monitor, tunnel->tunnel->pings);
	if (monitor->has_asked)
		judge(monitor, tunnel->tunnel->pings);
	if (monitor->has_asked && monitor->has_failed)
		seek_recovery(monitor, clock_now());
	monitor->has_asked = ask(monitor);
	timer_set(monitor->timer, tunnel->config->monitor->interval_ms * MILLISECOND);
}

static struct monitor *create(struct gateway *gateway, struct gateway_tunnel *tunnel)
{
	const struct config_monitor *config = tunnel->config->monitor;
	struct monitor *monitor = must(malloc(sizeof(*monitor)));
	struct ping_record *record = must(calloc(1, sizeof(*record)));

	*monitor = (struct monitor){gateway,
				    tunnel,
				    config->from,
				    config->to,
				    must(evtimer_new(gateway->events, take_turn, monitor)),
				    .round_trips = {time_bounds},
				    .jitter = {time_bounds},
				    .loss_bursts = {burst_bounds}};
	arc4random_buf(&record->secret, sizeof(record->secret));
	dataplane_set_pings(gateway->dataplane, tunnel->tunnel, record);
	return monitor;
}

struct monitor *monitor_apply(struct gateway *gateway, struct gateway_tunnel *tunnel,
			      struct monitor *monitor)
{
	const struct config_monitor *config = tunnel->config->monitor;

	if (monitor && (!config || !ip_address_equal(&config->to, &monitor->to) ||
			!ip_address_equal(&config->from, &monitor->from))) {
		tunnel_set_obstacle(gateway, tunnel, OBSTACLE_MONITOR, NULL);
		monitor_destroy(monitor);
		monitor = NULL;
	}
	if (!config)
		return NULL;
	monitor = monitor ?: create(gateway, tunnel);
	/* At random, so that a hub's pings are spread out. */
	monitor->has_asked = false;
	timer_set(monitor->timer,
		  arc4random_uniform(RTE_MIN(config->interval_ms, FIRST_PING_MAX_MS) * 1000) *
			  MICROSECOND);
	return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
	if (!monitor)
		return;
	dataplane_set_pings(monitor->gateway->dataplane, monitor->tunnel->tunnel, NULL);
	event_free(monitor->timer);
	free(monitor);
}
