/* Comparing addresses and prefixes. */
#pragma once

#include "ipsec/selector.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static inline int address_order(const struct ip_address *a, const struct ip_address *b)
{
	return ORDER(a->version, b->version) ?: memcmp(a->bits.bytes, b->bits.bytes, 16);
}

static inline int prefix_order(const struct ip_prefix *a, const struct ip_prefix *b)
{
	return address_order(&a->address, &b->address) ?: ORDER(a->length, b->length);
}

/* For qsort(). */
static inline int compare_prefixes(const void *a, const void *b)
{
	return prefix_order(a, b);
}

static inline struct ip_prefix selector_local(const struct selector *selector)
{
	return (struct ip_prefix){{selector->local, selector->version}, selector->local_length};
}

static inline struct ip_prefix selector_remote(const struct selector *selector)
{
	return (struct ip_prefix){{selector->remote, selector->version}, selector->remote_length};
}

/* The prefix of this length that holds the address. */
static inline struct ip_prefix prefix_around(const struct ip_address *address, unsigned length)
{
	return (struct ip_prefix){{ip_bits_mask(address->bits, length), address->version}, length};
}

static inline struct ip_prefix prefix_of_host(const struct ip_address *address)
{
	return (struct ip_prefix){*address, ip_address_bits(address->version)};
}

static inline bool prefix_holds(const struct ip_prefix *prefix, const struct ip_address *address)
{
	return prefix->address.version == address->version &&
	       ip_bits_equal(ip_bits_mask(prefix->address.bits, prefix->length),
			     ip_bits_mask(address->bits, prefix->length));
}

/* For bsearch() among networks of which none is within another: finds the one around a prefix. */
static inline int compare_with_network(const void *prefix, const void *network)
{
	const struct ip_prefix *inner = prefix, *outer = network;

	return outer->length <= inner->length && prefix_holds(outer, &inner->address)
		       ? 0
		       : prefix_order(inner, outer);
}
