/*
 * The SAs that charon negotiates. It orders a rekey so that nothing is lost: each side installs the
 * new inbound SA before the other can use it, and deletes the old one five seconds late.
 */
#pragma once

#include "ctrl/ike/ike_sas.h"

/* One direction of a CHILD_SA. */
struct child_sa {
	struct sa_key { /* first, as the key of ike.sas */
		uint32_t spi;
		struct ip_address destination;
	} key;
	struct ike_child *child;
	struct gateway_sa *base;
	struct ike_sa *ike_sa; /* NULL once that has gone */
	LIST_ENTRY(child_sa) link;
	struct event *rekey_timer, *confirm_timer;
	uint64_t rekey_time; /* clock_now() */
};

uint32_t child_sa_new_spi(const struct ike *ike, const struct wire_call *call);
bool child_sa_add(struct ike *ike, const struct wire_call *call);
struct child_sa *child_sa_find(const struct ike *ike, uint32_t spi,
			       const struct ip_address *destination);
void child_sa_move(struct child_sa *sa, const struct wire_call *call);
void child_sa_remove(struct child_sa *sa);
void child_sa_remove_all(struct ike_tunnel *tunnel);
void child_sa_rekey_all(const struct ike_tunnel *tunnel);
void child_sa_notify(const struct child_sa *sa, enum wire_notice_kind kind, struct wire_host peer);
/* Its outbound SAs start or stop counting as their children's, and being used. */
void child_sas_set_standing(struct ike_sa *ike_sa, enum standing standing);
/* Whether the other has a child SA like each of the one's. */
bool child_sas_are_covered(const struct ike_sa *one, const struct ike_sa *other);
