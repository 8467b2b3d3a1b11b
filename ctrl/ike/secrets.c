#include "ctrl/ike/secrets.h"

#include <rte_jhash.h>

#include "ctrl/ike/calls/calls.h"
#include "ctrl/ike/requests.h"
#include "ctrl/util/list.h"
#include "ctrl/util/prefixes.h"

#define REAUTHENTICATION_TIME_MAX (3 * SECOND)

static_assert(WIRE_PSK_MAX >= CONFIG_PSK_MAX, "a reply holds any key");

static int compare_keys(const struct config_bytes *a, const struct config_bytes *b)
{
	return a->length == b->length && a->length ? memcmp(a->data, b->data, a->length)
						   : ORDER(a->length, b->length);
}

int secrets_compare_ppks(const struct config_ike *a, const struct config_ike *b)
{
	return compare_texts(a->ppk.id, b->ppk.id) ?: compare_keys(&a->ppk.key, &b->ppk.key) ?:
	       ORDER(a->ppk.required, b->ppk.required);
}

int secrets_compare_psks(const struct config_ike *a, const struct config_ike *b)
{
	return compare_keys(&a->psk, &b->psk) ?: compare_keys(&a->second_psk, &b->second_psk);
}

static bool has_psk(const struct config_ike *ike, const struct config_bytes *key)
{
	return key->length &&
	       (!compare_keys(key, &ike->psk) || !compare_keys(key, &ike->second_psk));
}

bool secrets_share_a_psk(const struct config_ike *a, const struct config_ike *b)
{
	return has_psk(a, &b->psk) || has_psk(a, &b->second_psk);
}

/* Never 0. It stays in the memory of the two processes, which hold the key itself. */
static uint32_t tag_of(const struct config_bytes *key)
{
	return key->length ? rte_jhash(key->data, key->length, 0) | 1 : 0;
}

static void put_key(struct wire_secret *secret, const struct config_bytes *key)
{
	secret->length = key->length;
	secret->tag = tag_of(key);
	if (key->length)
		memcpy(secret->bytes, key->data, key->length);
}

/* In IKE_SA_INIT charon only asks whether there is one, so a stand-in will do. */
static bool answer_for_any(const struct ike *ike, struct wire_reply *reply)
{
	const struct connection *connection;

	LIST_FOREACH(connection, &ike->connections, link)
		reply->secrets[0].length |= connection_config(connection)->ike->ppk.id != NULL;
	return true;
}

bool secrets_answer(const struct ike *ike, const struct connection *connection,
		    const struct wire_call *call, bool peer_had_second, struct wire_reply *reply)
{
	if (!connection)
		return call->kind == WIRE_GET_PPK && !*call->connection &&
		       answer_for_any(ike, reply);
	const struct config_ike *settings = connection_config(connection)->ike;
	bool swapped = connection->call && connection->call->id == call->session
			       ? connection->call->with_second_psk
			       : call->initiator && peer_had_second;

	swapped &= settings->second_psk.length != 0;

	if (call->kind == WIRE_GET_PPK) {
		put_key(&reply->secrets[0], &settings->ppk.key);
	} else {
		put_key(&reply->secrets[swapped], &settings->psk);
		put_key(&reply->secrets[!swapped], &settings->second_psk);
	}
	return true;
}

bool secrets_try_second(struct connection *connection, const struct wire_call *call)
{
	const struct ike_sa *refused = connection->call;

	if (!refused || refused->id != call->session || refused->with_second_psk ||
	    !refused->child || !connection_config(connection)->ike->second_psk.length)
		return false;
	struct ike_child *child = refused->child;

	calls_hang_up(connection, WIRE_WITHDRAW);
	calls_ask(child);
	if (connection->call)
		connection->call->with_second_psk = true;
	return true;
}

bool secrets_is_second(const struct ike_sa *ike_sa)
{
	return ike_sa->psk_tag &&
	       ike_sa->psk_tag == tag_of(&connection_config(ike_sa->connection)->ike->second_psk);
}

static bool has_removed_key(const struct ike_sa *ike_sa)
{
	const struct config_ike *settings = connection_config(ike_sa->connection)->ike;

	return ike_sa->psk_tag != tag_of(&settings->psk) &&
	       (!ike_sa->psk_tag || ike_sa->psk_tag != tag_of(&settings->second_psk));
}

static void cut_off(TIMER_PARAMETERS, void *argument)
{
	struct connection *connection = argument;

	LIST_FOREACH_SAFE(ike_sa, &connection->ike_sas)
		if (has_removed_key(ike_sa))
			ike_sa_abandon(ike_sa);
}

void secrets_review(struct connection *connection)
{
	const struct ike_sa *ike_sa;

	LIST_FOREACH(ike_sa, &connection->ike_sas, link)
		if (has_removed_key(ike_sa))
			request_of(ike_sa, WIRE_REAUTHENTICATE);
	if (!connection->key_timer)
		connection->key_timer =
			must(evtimer_new(connection->ike->gateway->events, cut_off, connection));
	timer_set(connection->key_timer, REAUTHENTICATION_TIME_MAX);
}
