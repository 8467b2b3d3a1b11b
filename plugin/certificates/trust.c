/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Revocation lists. Those from files come from esplaned, since vici carries only 64 KiB. */
#include "plugin/certificates/certificates.h"

#include <credentials/certificates/crl.h>
#include <pthread.h>

/* Connections with the same lists share them. */
static struct known_lists {
	uint8_t digest[WIRE_DIGEST_LENGTH];
	STACK_OF(X509_CRL) * lists;
	struct known_lists *next;
} * known;
static STACK_OF(X509_CRL) * fetched;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void lists_free(STACK_OF(X509_CRL) * lists)
{
	sk_X509_CRL_pop_free(lists, X509_CRL_free);
}

static STACK_OF(X509_CRL) * share(STACK_OF(X509_CRL) * lists)
{
	for (int i = 0; i < sk_X509_CRL_num(lists); i++)
		X509_CRL_up_ref(sk_X509_CRL_value(lists, i));
	return sk_X509_CRL_dup(lists);
}

static bool ask(const char *connection, uint32_t offset, struct wire_reply *reply)
{
	struct wire_call call = {WIRE_GET_TRUST, offset};

	snprintf(call.connection, WIRE_TEXT_MAX, "%s", connection);
	return call_daemon(&call, reply);
}

/* NULL if a reload has changed them meanwhile. */
static STACK_OF(X509_CRL) * receive_lists(const char *connection, const struct wire_trust *first)
{
	uint8_t *der = malloc(first->length + WIRE_PART_LENGTH);
	STACK_OF(X509_CRL) *lists = NULL;
	struct wire_reply reply;
	uint32_t offset = 0;

	for (; der && offset < first->length && ask(connection, offset, &reply) &&
	       !memcmp(reply.trust.digest, first->digest, WIRE_DIGEST_LENGTH);
	     offset += WIRE_PART_LENGTH)
		memcpy(der + offset, reply.trust.part, WIRE_PART_LENGTH);
	if (der && offset >= first->length) {
		const uint8_t *at = der, *end = der + first->length;

		lists = sk_X509_CRL_new_null();
		for (X509_CRL *list; at < end && (list = d2i_X509_CRL(NULL, &at, end - at));)
			sk_X509_CRL_push(lists, list);
	}
	free(der);
	return lists;
}

static STACK_OF(X509_CRL) * find_lists(const char *connection, const struct wire_trust *trust)
{
	struct known_lists *each = known;

	while (each && memcmp(each->digest, trust->digest, WIRE_DIGEST_LENGTH) != 0)
		each = each->next;
	if (!each) {
		STACK_OF(X509_CRL) *lists = receive_lists(connection, trust);

		if (!lists)
			return NULL;
		INIT(each, .lists = lists, .next = known);
		memcpy(each->digest, trust->digest, WIRE_DIGEST_LENGTH);
		known = each;
	}
	return share(each->lists);
}

bool trust_load(struct trust *trust, const char *connection)
{
	struct wire_reply reply;

	*trust = (struct trust){};
	while (!trust->lists && ask(connection, 0, &reply)) {
		pthread_mutex_lock(&lock);
		*trust = (struct trust){find_lists(connection, &reply.trust),
					reply.trust.reauth_seconds, reply.trust.strict,
					reply.trust.legacy};
		pthread_mutex_unlock(&lock);
	}
	return trust->lists;
}

void trust_forget(void)
{
	pthread_mutex_lock(&lock);
	for (struct known_lists *each; (each = known); free(each)) {
		known = each->next;
		lists_free(each->lists);
	}
	pthread_mutex_unlock(&lock);
}

void keep_fetched_list(certificate_t *list)
{
	chunk_t der;

	if (list->get_type(list) != CERT_X509_CRL ||
	    ((crl_t *)list)->is_delta_crl((crl_t *)list, NULL) ||
	    !list->get_encoding(list, CERT_ASN1_DER, &der))
		return;
	X509_CRL *latest = d2i_X509_CRL(NULL, &(const uint8_t *){der.ptr}, der.len);

	free(der.ptr);
	if (!latest)
		return;
	pthread_mutex_lock(&lock);
	fetched = fetched ?: sk_X509_CRL_new_null();
	for (int i = sk_X509_CRL_num(fetched) - 1; i >= 0; i--)
		if (!X509_CRL_cmp(latest, sk_X509_CRL_value(fetched, i)))
			X509_CRL_free(sk_X509_CRL_delete(fetched, i));
	sk_X509_CRL_push(fetched, latest);
	pthread_mutex_unlock(&lock);
}

STACK_OF(X509_CRL) * fetched_lists(void)
{
	pthread_mutex_lock(&lock);
	STACK_OF(X509_CRL) *lists = share(fetched);

	pthread_mutex_unlock(&lock);
	return lists;
}
