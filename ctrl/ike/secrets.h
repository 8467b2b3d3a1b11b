/* A connection's pre-shared keys, and changing them without loss. */
#pragma once

#include "ctrl/ike/tunnel.h"

int secrets_compare_ppks(const struct config_ike *a, const struct config_ike *b);
int secrets_compare_psks(const struct config_ike *a, const struct config_ike *b);
bool secrets_share_a_psk(const struct config_ike *a, const struct config_ike *b);
/* WIRE_GET_PSK and WIRE_GET_PPK. The connection is NULL if charon has chosen none. */
bool secrets_answer(const struct ike *ike, const struct connection *connection,
		    const struct wire_call *call, bool peer_had_second, struct wire_reply *reply);
/* The peer refused our proof. True if we call again at once, with the second key. */
bool secrets_try_second(struct connection *connection, const struct wire_call *call);
/* Replaces the IKE SAs of peers that used a key which has since been removed, or else ends them. */
void secrets_review(struct connection *connection);
/* Whether the peer proved itself with the second key. */
bool secrets_is_second(const struct ike_sa *ike_sa);
