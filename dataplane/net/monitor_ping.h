/*
 * The pings of a tunnel's monitor. The gateway makes them itself, and takes their answers before
 * any route or policy has a say, since Linux could not choose a tunnel that is down or a backup.
 * An answer raises no event: TX notes it in the tunnel, so no peer can crowd out another's.
 */
#pragma once

#include "dataplane/core/arrival.h"
#include "dataplane/core/rate_limit.h"
#include "dataplane/tables/tables.h"

#define PINGS_AWAITED 32 /* the latest so many can still be answered */
#define PING_BYTES_MAX 80

struct ping_record {
	/* The control thread's. */
	uint64_t secret; /* in each ping, so that only its own peer can answer for a tunnel */
	uint32_t sent;	 /* the number of the next */

	/* TX's, but that the control thread empties a slot for each ping. */
	uint32_t answers;
	uint32_t round_trips[PINGS_AWAITED]; /* in microseconds, by number; 0 until answered */
	struct rate_limit echo_limit;
};

/* Writes the tunnel's next ping, and returns its length. */
uint32_t monitor_ping_write(uint8_t ip[PING_BYTES_MAX], const struct ip_address *from,
			    const struct ip_address *to, const struct tunnel *tunnel, uint64_t now);
/* Whether the packet answers a ping of any tunnel's monitor. */
bool monitor_ping_is_answer(const struct tables *tables, const uint8_t *ip, uint32_t length);
/*
 * Whether it is a ping of the peer's monitor that the gateway answers itself. Linux cannot answer
 * by a tunnel that its own monitor holds down, so two monitors would hold each other down for ever.
 */
bool monitor_ping_wants_echo(const struct tables *tables, const struct tunnel *tunnel,
			     const uint8_t *ip, uint32_t length);
/*
 * For TX, once the replay window has passed either kind. Notes an answer, or turns a ping into its
 * answer. Returns how the packet ends, or DROP_NONE if it is now to be sent back.
 */
enum drop_reason monitor_ping_take(const struct tables *tables, const struct tunnel *tunnel,
				   const struct arrival *arrival, uint64_t now);
