/* The addresses and UDP ports at which IPsec packets end here. Immutable. */
#pragma once

#include "ipsec/lookup/classifier.h"
#include "ipsec/sa.h"

enum listening {
	LISTENING_NOT,
	LISTENING_ADDRESS,
	LISTENING_UDP, /* the address, and the port as one of ESP in UDP */
};

struct listeners;

/* NULL if memory is short. */
struct listeners *listeners_create(const struct endpoints *ends, uint32_t count);
void listeners_destroy(struct listeners *listeners);
/* Looks at the flow's local end. */
enum listening listeners_find(const struct listeners *listeners, const struct flow *flow);
