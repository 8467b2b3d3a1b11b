/* IPv4 and IPv6 addresses and prefixes, in one form. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define IP_ADDRESS_TEXT_MAX 46

/* Network byte order. An IPv4 address is the first four bytes, and the rest is zero. */
union ip_bits {
	uint8_t bytes[16];
	uint64_t words[2];
	uint32_t v4;
};

struct ip_address {
	union ip_bits bits;
	uint8_t version; /* 4 or 6; 0 for none */
};

struct ip_prefix {
	struct ip_address address;
	uint8_t length;
};

extern const union ip_bits ip_prefix_masks[129];

static inline union ip_bits ip_bits_load(const void *address, unsigned version)
{
	union ip_bits bits;
	uint32_t v4;

	if (version == 6) {
		memcpy(&bits, address, sizeof(bits));
		return bits;
	}
	memcpy(&v4, address, sizeof(v4));
	return (union ip_bits){.words = {v4, 0}};
}

static inline bool ip_bits_equal(union ip_bits a, union ip_bits b)
{
	return !((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]));
}

static inline union ip_bits ip_bits_and(union ip_bits a, union ip_bits b)
{
	return (union ip_bits){.words = {a.words[0] & b.words[0], a.words[1] & b.words[1]}};
}

static inline union ip_bits ip_bits_mask(union ip_bits bits, unsigned length)
{
	return ip_bits_and(bits, ip_prefix_masks[length]);
}

/* Quicker than ip_bits_equal() where the version is a constant. */
static inline bool ip_bits_same(union ip_bits a, union ip_bits b, unsigned version)
{
	return version == 4 ? a.words[0] == b.words[0] : ip_bits_equal(a, b);
}

static inline bool ip_address_equal(const struct ip_address *a, const struct ip_address *b)
{
	return a->version == b->version && ip_bits_equal(a->bits, b->bits);
}

/* 0.0.0.0 or ::, which as a local address stands for any of the machine's. */
static inline bool ip_address_is_any(const struct ip_address *address)
{
	return !(address->bits.words[0] | address->bits.words[1]);
}

static inline unsigned ip_address_bits(unsigned version)
{
	return version == 4 ? 32 : 128;
}

/* False for multicast, broadcast, loopback and unspecified addresses. */
bool ip_is_unicast(union ip_bits bits, unsigned version);
bool ip_address_parse(const char *text, struct ip_address *address);
/* Returns text. */
const char *ip_address_format(const struct ip_address *address, char text[IP_ADDRESS_TEXT_MAX]);
