/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The peer's certificate. charon trusts only roots, keeps one store for all connections, and in
 * 5.9.8 misjudges name constraints. So OpenSSL judges the chain, for each connection by its own ca
 * and lists. charon checks the peer's signature, and asks distribution points and OCSP responders.
 */
#pragma once

#include "plugin/plugin.h"

#include <openssl/x509.h>

/* names.c */
void print_name(const X509_NAME *name, char *text, size_t size);

/* trust.c: what a connection asks of its peer. */
struct trust {
	STACK_OF(X509_CRL) * lists;
	uint32_t reauth_seconds;
	bool strict, legacy;
};

/* False if esplaned no longer has the connection. Free the lists with lists_free(). */
bool trust_load(struct trust *trust, const char *connection);
/* After a reload. */
void trust_forget(void);
/* The latest list that charon has fetched from each issuer, for when it cannot fetch another. */
void keep_fetched_list(certificate_t *list);
STACK_OF(X509_CRL) * fetched_lists(void);
void lists_free(STACK_OF(X509_CRL) * lists);

/* chain.c: one connection's verdict on one certificate. */
struct verdict {
	peer_cfg_t *config;
	struct trust trust;
	STACK_OF(X509) * chain; /* from the peer's certificate to the one in ca */
	time_t expiry;
	bool unknown_issuer;
	char cause[WIRE_TEXT_MAX]; /* of a refusal, or "" */
};

void prepare_chains(void);
/* charon's own object for a certificate of a chain, which holds a reference to it. */
certificate_t *original_of(const X509 *parsed);
/* The connection's demands on its peer. NULL unless they include a certificate. */
auth_cfg_t *certificate_rules(peer_cfg_t *config);
/* All that needs no network. Intermediate certificates come from shown. */
bool judge_chain(struct verdict *verdict, peer_cfg_t *config, certificate_t *peer,
		 auth_cfg_t *shown);
/* The rest, given what charon has learnt online. */
bool judge_status(struct verdict *verdict, auth_cfg_t *checked);
void verdict_free(struct verdict *verdict);
/* Returns false. The first cause stays. */
bool refuse(struct verdict *verdict, const char *format, ...);

/* admission.c */
/* Has charon ask about a chain that judge_chain() has passed. It may take seconds. */
bool judge_online(struct verdict *verdict, identification_t *identity, certificate_t *peer);

/* recheck.c */
void start_rechecks(void);
/* So that the peer is judged again when its chain expires, and within reauth_seconds. */
void plan_rechecks(const struct verdict *verdict);
