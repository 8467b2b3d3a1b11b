/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Pre-shared keys. charon's own store finds them by identity, so a key for any identity would open
 * every connection. Here a connection has its own keys and no others.
 */
#include "plugin/plugin.h"

struct key_list {
	enumerator_t public;
	struct wire_reply reply;
	unsigned given;
	shared_key_type_t type;
	shared_key_t *key; /* the last one given */
};

/* charon stops at the key that fits the peer's proof, and answers in the same thread. */
static _Thread_local struct {
	uint32_t session, tag;
} last_tried;

uint32_t proven_psk_tag(ike_sa_t *sa)
{
	return last_tried.session == sa->get_unique_id(sa) ? last_tried.tag : 0;
}

/* To make its own proof, charon asks how well each key matches, and takes the first of the best. */
static bool give_key(enumerator_t *enumerator, va_list arguments)
{
	struct key_list *this = (struct key_list *)enumerator;
	struct wire_secret *secret = &this->reply.secrets[this->given];
	ike_sa_t *sa = charon->bus->get_sa(charon->bus);
	id_match_t *mine, *theirs;
	shared_key_t **key;

	VA_ARGS_VGET(arguments, key, mine, theirs);
	if (this->given == WIRE_SECRETS_MAX || !secret->length)
		return FALSE;
	this->given++;
	DESTROY_IF(this->key);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the shared key owns the clone */
	this->key = shared_key_create(this->type,
				      chunk_clone(chunk_create(secret->bytes, secret->length)));
	*key = this->key;
	if (mine && theirs)
		*mine = *theirs =
			secret->tag == proven_psk_tag(sa) ? ID_MATCH_PERFECT : ID_MATCH_ANY;
	else if (this->type == SHARED_IKE)
		last_tried = (typeof(last_tried)){sa->get_unique_id(sa), secret->tag};
	return TRUE;
}

static void destroy(enumerator_t *enumerator)
{
	struct key_list *this = (struct key_list *)enumerator;

	DESTROY_IF(this->key);
	memwipe(&this->reply, sizeof(this->reply));
	free(this);
}

static enumerator_t *find_key(credential_set_t *set, shared_key_type_t type, identification_t *me,
			      identification_t *other)
{
	ike_sa_t *sa = charon->bus->get_sa(charon->bus);
	struct key_list *list;

	if ((type != SHARED_IKE && type != SHARED_PPK) || !sa)
		return NULL;
	struct wire_call call = about_session(type == SHARED_IKE ? WIRE_GET_PSK : WIRE_GET_PPK, sa);

	INIT(list, .public = {enumerator_enumerate_default, give_key, destroy}, .type = type);
	call_daemon(&call, &list->reply);
	return &list->public;
}

credential_set_t shared_keys = {
	.create_private_enumerator = (void *)return_null,
	.create_cert_enumerator = (void *)return_null,
	.create_shared_enumerator = find_key,
	.create_cdp_enumerator = (void *)return_null,
	.cache_cert = (void *)nop,
};
