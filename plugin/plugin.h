/* SPDX-License-Identifier: GPL-2.0-or-later */
/* charon's side of esplane: it passes calls on, and decides nothing. */
#pragma once

#include <daemon.h>

#include "ctrl/charon/wire.h"

/* Adds the current IKE SA's number, and waits. False if esplaned refused. */
bool call_daemon(struct wire_call *call, struct wire_reply *reply);
struct wire_call about_session(enum wire_call_kind kind, ike_sa_t *sa);
struct wire_host address_to_wire(chunk_t address, uint16_t port);
struct wire_host host_to_wire(host_t *host);

kernel_ipsec_t *kernel_create(void);
void open_ike_sockets(void);
extern listener_t session_listener;
extern credential_set_t shared_keys;
