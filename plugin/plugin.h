/* SPDX-License-Identifier: GPL-2.0-or-later */
/* charon's side of esplane: it passes calls on, and decides nothing. */
#pragma once

#include <daemon.h>

#include "ctrl/charon/wire.h"

#define FIRST_STATUS_NOTIFY 16384 /* RFC 7296 3.10.1 */

/* Adds the current IKE SA's number, and waits. False if esplaned refused. */
bool call_daemon(struct wire_call *call, struct wire_reply *reply);
struct wire_call about_session(enum wire_call_kind kind, ike_sa_t *sa);
/* The format may use strongSwan's own conversions. A message's first fault is its cause. */
void report(ike_sa_t *sa, enum wire_fault fault, const char *format, ...);
struct wire_host address_to_wire(chunk_t address, uint16_t port);
struct wire_host host_to_wire(host_t *host);
host_t *host_from_wire(struct wire_host *wire);

/* Queues a job for a notice about an IKE SA or one of its child SAs. */
void control_session(const struct wire_notice *notice);
/* Makes an outgoing request to rekey a child SA offer that SA's own selectors. */
void offer_same_selectors(ike_sa_t *sa, message_t *request);
/* Whether this thread is answering a request for a new child SA. */
bool is_answering_for_child(void);

/* Ends charon with esplaned, and keeps its memory from other processes. */
void guard_process(void);
/* Has charon change user and give up every capability, once its plugins are loaded. */
void arrange_privileges(void);

/* What a connection has for this end, or expects of the peer. */
auth_cfg_t *authentication_of(peer_cfg_t *config, bool local);
/* Replaces charon's search for the settings that a caller's addresses lead to. */
void match_in_one_pass(void);

kernel_ipsec_t *kernel_create(void);
void open_ike_sockets(void);
/* Does nothing unless WIRE_RELAY_FD is a socket. */
void relay_attach(void);
extern listener_t session_listener, refusal_listener;
extern credential_set_t shared_keys;
/* Of the key that the peer has just used, or 0. */
uint32_t proven_psk_tag(ike_sa_t *sa);
/* In UTF-8. Returns text. */
char *print_identity(identification_t *identity, char text[WIRE_TEXT_MAX]);
#define IDENTITY_TEXT(identity) print_identity(identity, (char[WIRE_TEXT_MAX]){})
void attach_certificates(bool loading);
void recheck_certificates(void);
