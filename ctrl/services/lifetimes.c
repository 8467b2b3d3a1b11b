/*
 * Soft and hard lifetimes (RFC 4301 4.4.2.1). The stages enforce hard limits of bytes, packets
 * and sequence numbers to the packet, so this only notices those. Seconds are enforced here.
 */
#include "ctrl/gateway/sas.h"
#include "ctrl/gateway/service.h"
#include "ctrl/report/stats.h"
#include "ctrl/util/log.h"
#include "dataplane/core/clock.h"

#define PERIOD (50 * MILLISECOND)

static uint64_t numbers_left(const struct sa *sa)
{
	bool extended = (!sa->esp.key || sa->esp.esn) && (!sa->ah.key || sa->ah.esn);
	uint64_t inbound_end = extended ? UINT64_MAX : UINT32_MAX;
	uint64_t end = sa->direction == OUTBOUND ? sa->counter_end : inbound_end;
	uint64_t position = sa_position(sa);

	return position < end ? end - position : 0;
}

/* What it has used up, or NULL. */
static const char *spent_limit(const struct gateway_sa *sa, const struct lifetime *lifetime)
{
	if (gateway_sa_has_aged(sa, lifetime))
		return "seconds";
	if (lifetime->bytes && sa->earlier_bytes + shared_load(sa->sa->bytes) >= lifetime->bytes)
		return "bytes";
	if (lifetime->packets &&
	    sa->earlier_packets + shared_load(sa->sa->packets) >= lifetime->packets)
		return "packets";
	return NULL;
}

static const char *soft_cause(const struct gateway_sa *sa)
{
	/* The last quarter of 32 bits lasts nearly a minute at 20 Mpps. */
	if (numbers_left(sa->sa) <= 1u << 30)
		return "sequence numbers";
	return spent_limit(sa, &sa->soft);
}

static const char *hard_cause(const struct gateway_sa *held)
{
	const struct sa *sa = held->sa;
	const char *spent = spent_limit(held, &held->hard);

	if (spent)
		return spent;
	/* A packet that would cross the limit is refused, so the count can stay short of it. */
	if (sa->direction == INBOUND)
		return held->hard.bytes && shared_load(sa->drops[DROP_SA_EXPIRED]) ? "bytes" : NULL;
	if (held->hard.bytes && !shared_load(sa->byte_end))
		return "bytes";
	if (!numbers_left(sa))
		return "sequence numbers";
	return sa_position(sa) >= sa->lifetime_end ? "packets" : NULL;
}

static void report(struct gateway *gateway, struct gateway_sa *sa, bool hard, const char *cause)
{
	if (hard || sa->manual)
		log_warning("tunnel \"%s\": %s SA 0x%08x has reached its %s limit of %s%s",
			    sa->tunnel->config->name, direction_names[sa->sa->direction],
			    sa_outer_spi(sa->sa), hard ? "hard" : "soft", cause,
			    sa->manual ? "; give it new keys" : "");
	services_lifetime_reached(gateway, sa, hard);
}

/* True if it told the services, which may have changed the tunnel's list. */
static bool check(struct gateway *gateway, struct gateway_sa *sa)
{
	const char *cause;

	if (sa->hard_reached)
		return false;
	if (!sa->soft_reached && (cause = soft_cause(sa))) {
		sa->soft_reached = true;
		report(gateway, sa, false, cause);
		return true;
	}
	cause = hard_cause(sa);
	if (!cause)
		return false;
	sa->hard_reached = true;
	if (gateway_sa_has_aged(sa, &sa->hard))
		dataplane_expire_sa(gateway->dataplane, sa->sa);
	if (sa->sa->direction == OUTBOUND)
		gateway_tunnel_changed(gateway, sa->tunnel);
	report(gateway, sa, true, cause);
	return true;
}

static void check_tunnel(void *gateway, struct gateway_tunnel *tunnel, __rte_unused uint64_t now)
{
	struct gateway_sa *sa = LIST_FIRST(&tunnel->sas);

	while (sa)
		sa = check(gateway, sa) ? LIST_FIRST(&tunnel->sas) : LIST_NEXT(sa, link);
}

const struct service lifetime_service = {.poll_tunnel = check_tunnel, .poll_period = PERIOD};
