/* A connection's IKE SAs, of which each peer should have just one. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* An established IKE SA. */
struct ike_sa {
	uint32_t id;
	bool initiator, rekeyed;
	uint64_t established;
	struct ip_address remote;
	char local_id[WIRE_TEXT_MAX], remote_id[WIRE_TEXT_MAX], proposal[WIRE_TEXT_MAX];
	LIST_ENTRY(ike_sa) link;
};

void ike_sa_up(struct connection *connection, const struct wire_call *call);
void ike_sa_down(struct connection *connection, const struct wire_call *call);
/* Whether to send INITIAL_CONTACT. */
bool ike_sa_is_first(const struct connection *connection, const struct wire_call *call);
void ike_sas_forget(struct connection *connection);
