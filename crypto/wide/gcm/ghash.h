/*
 * GHASH's multiplication (NIST SP 800-38D 6.3) for any width: include a vector's header first.
 *
 * Blocks are byte-reversed, which leaves their bits in the reverse of the multiplier's order. The
 * powers of the hash key come shifted by one bit to make up for that.
 */
#pragma once

/* x^7 + x^2 + x of the modulus x^128 + x^7 + x^2 + x + 1, reversed. */
#define GHASH_POLYNOMIAL ((long long)0xc200000000000000)

/* Sums of Karatsuba's three products: of the low halves, the high halves, and the halves' sums. */
struct products {
	vector low, high, mixed;
};

INLINE vector reverse_blocks(vector blocks)
{
	return vector_shuffle_bytes(
		blocks, vector_repeat(_mm_set_epi64x(0x0001020304050607, 0x08090a0b0c0d0e0f)));
}

/* The low half of each block in halves is the sum of both halves in factors. */
INLINE void add_products(struct products *sum, vector blocks, vector factors, vector halves)
{
	sum->low ^= vector_multiply(blocks, factors, 0x00);
	sum->high ^= vector_multiply(blocks, factors, 0x11);
	sum->mixed ^= vector_multiply(blocks ^ vector_swap_halves(blocks), halves, 0x00);
}

/* What the lowest 64 bits are worth 64 bits further up. */
INLINE vector fold(vector part)
{
	return vector_swap_halves(part) ^
	       vector_multiply(part, vector_repeat(_mm_set1_epi64x(GHASH_POLYNOMIAL)), 0x00);
}

/* Each block by itself. */
INLINE vector reduce(struct products sum)
{
	return sum.high ^ fold(sum.mixed ^ sum.low ^ sum.high ^ fold(sum.low));
}
