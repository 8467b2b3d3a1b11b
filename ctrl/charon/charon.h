/* Keeps charon running, and carries what it and the control thread say to each other. */
#pragma once

#include "ctrl/charon/spawn.h"
#include "ctrl/charon/vici.h"
#include "ctrl/charon/wire.h"
#include "ipsec/address.h"

struct ike;

/* What its owner is told. */
struct charon_callbacks {
	void (*call)(struct ike *owner, struct wire_call *call, struct wire_reply *reply);
	void (*ready)(struct ike *owner); /* for requests, and again once it is open to peers */
	void (*died)(struct ike *owner);
	void (*failed)(struct ike *owner); /* fault says why; it will be started again */
};

struct charon {
	struct event_base *events;
	const struct charon_callbacks *callbacks;
	struct ike *owner;
	struct charon_process process;
	struct event *calls, *notices, *timer;
	struct evbuffer *unsent; /* notices */
	struct vici *vici;
	char *vici_path;
	char built_for[WIRE_TEXT_MAX];
	char fault[CONFIG_ERROR_MAX]; /* why it is not running, or "" */
	char logged_fault[CONFIG_ERROR_MAX];
	bool ready; /* for requests */
	bool open;  /* to peers */
	bool stopping;
	unsigned failures; /* in a row */
	uint64_t started;
	uint64_t answer_count; /* vici's, at the last probe */
	unsigned silent_probes;
};

/* The caller has set events, callbacks and owner. vici's socket lies beside the control socket. */
void charon_init(struct charon *charon, const char *control_socket);
/* Starts it unless it runs, and from then on keeps it running. */
void charon_start(struct charon *charon);
void charon_notify(struct charon *charon, const struct wire_notice *notice);
/* Lets it delete its IKE SAs at the peers, for which the event loop runs a moment longer. */
void charon_shutdown(struct charon *charon);
void charon_destroy(struct charon *charon);

static inline struct ip_address address_from_wire(const struct wire_host *host)
{
	unsigned version = host->version == 4 ? 4 : 6;

	return (struct ip_address){ip_bits_load(host->address, version), version};
}

static inline struct wire_host address_to_wire(const struct ip_address *address, uint16_t port)
{
	struct wire_host host = {.port = port, .version = address->version};

	memcpy(host.address, address->bits.bytes, sizeof(host.address));
	return host;
}
