/* SPDX-License-Identifier: BSD-3-Clause */

/* Bitmaps in arrays of 64-bit words. */

#ifndef MLS_BASE_BITMAP_H
#define MLS_BASE_BITMAP_H

#include "base/util.h"

static inline uint64_t
mls_bit(uint64_t index)
{
	return UINT64_C(1) << (index % 64);
}

static inline bool
mls_bit_test(const uint64_t *map, uint64_t index)
{
	return map[index / 64] & mls_bit(index);
}

static inline void
mls_bit_set(uint64_t *map, uint64_t index)
{
	map[index / 64] |= mls_bit(index);
}

static inline void
mls_bit_clear(uint64_t *map, uint64_t index)
{
	map[index / 64] &= ~mls_bit(index);
}

static inline uint64_t *
mls_bitmap_alloc(uint64_t bits)
{
	return calloc(bits / 64 + 1, sizeof(uint64_t));
}

#endif
