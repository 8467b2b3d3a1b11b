/* A connection's IKE SAs, of which each peer should have just one. */
#pragma once

#include "ctrl/ike/tunnel.h"

/* How far the peer is believed still to have an IKE SA. calls/liveness.c decides. */
enum standing {
	TRUSTED,
	DOUBTED, /* its child SAs are still used, while we call for new ones */
	SILENT,	 /* they send nothing, but are kept in case the peer comes back */
};

/* It stays the same through its rekeys. */
struct ike_sa {
	struct connection *connection;
	uint32_t id; /* charon's, or 0 for a call that it has yet to begin */
	struct wire_handle handle;
	struct ip_address remote;
	uint16_t port;
	struct ike_child *child; /* whose request it carries just now */
	LIST_HEAD(, child_sa) sas;
	enum standing standing;
	bool initiator, rekeyed;
	bool refused;		 /* of a call: the peer is there, and does not agree */
	bool answered;		 /* likewise: IKE_SA_INIT is over */
	bool with_second_psk;	 /* likewise */
	uint32_t psk_tag;	 /* of the peer's key, or 0 */
	bool has_twin;		 /* the peer has had another beside it */
	uint32_t newest_session; /* the highest id there was by then */
	/* Times of clock_now(). */
	uint64_t established, doubted, next_doubt;
	uint64_t heard;	     /* of the last packet that came through a child SA */
	uint64_t unanswered; /* of one that went out since then, or 0 */
	uint64_t probed;
	char local_id[WIRE_TEXT_MAX], remote_id[WIRE_TEXT_MAX], proposal[WIRE_TEXT_MAX];
	LIST_ENTRY(ike_sa) link;
};

/* These two search the established ones, newest first, and may return NULL. */
static inline struct ike_sa *ike_sa_find(const struct connection *connection, uint32_t id)
{
	struct ike_sa *ike_sa = LIST_FIRST(&connection->ike_sas);

	while (ike_sa && ike_sa->id != id)
		ike_sa = LIST_NEXT(ike_sa, link);
	return ike_sa;
}

static inline struct ike_sa *trusted_ike_sa(const struct connection *connection)
{
	struct ike_sa *ike_sa = LIST_FIRST(&connection->ike_sas);

	while (ike_sa && ike_sa->standing != TRUSTED)
		ike_sa = LIST_NEXT(ike_sa, link);
	return ike_sa;
}

/* charon is about to ask for a child SA. False if that is no longer wanted. */
bool ike_sa_initiating(struct connection *connection, const struct wire_call *call);
void ike_sa_up(struct connection *connection, const struct wire_call *call);
void ike_sa_down(struct connection *connection, const struct wire_call *call);
/* Frees it, and has charon do the same without waiting for the peer. */
void ike_sa_abandon(struct ike_sa *ike_sa);
/* Whether the same peer has another, which is trusted. */
bool ike_sa_is_redundant(const struct ike_sa *ike_sa);
/* Whether to send INITIAL_CONTACT. */
bool ike_sa_is_first(const struct connection *connection, const struct wire_call *call);
void ike_sas_forget(struct connection *connection);
