/* SPDX-License-Identifier: BSD-3-Clause */

/* What every file of the engine needs. */

#ifndef MLS_BASE_UTIL_H
#define MLS_BASE_UTIL_H

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "mls/key.h"
#include "mls/types.h"

#define MLS_CONTAINER(ptr, type, member) ((type *)((char *)(ptr)-offsetof(type, member)))
#define MLS_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MLS_CACHE_LINE 64

#define MLS_US UINT64_C(1000)
#define MLS_MS UINT64_C(1000000)
#define MLS_SECOND UINT64_C(1000000000)
#define MLS_MIB (UINT64_C(1) << 20)

static inline uint64_t
mls_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t
mls_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t
mls_clamp(uint64_t value, uint64_t low, uint64_t high)
{
	return mls_min(mls_max(value, low), high);
}

static inline uint64_t
mls_div_up(uint64_t a, uint64_t b)
{
	return (a + b - 1) / b;
}

/* The largest power of two that is at most `value`, which is not 0. */
static inline uint64_t
mls_pow2_floor(uint64_t value)
{
	return UINT64_C(1) << (63 - __builtin_clzll(value));
}

static inline size_t
mls_bytes(uint64_t blocks)
{
	return blocks * MLS_BLOCK_SIZE;
}

static inline bool
mls_is_zero(const void *buf, size_t len)
{
	const uint8_t *bytes = buf;

	return len == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0);
}

/* Spreads the bits of a key, for hash tables and filters. It is part of the format. */
static inline uint64_t
mls_mix(uint64_t key)
{
	key *= UINT64_C(0x9e3779b97f4a7c15);
	key ^= key >> 32;
	return key * UINT64_C(0xd6e8feb86659fd93);
}

/* Not the built-in: GCC sees no effect in a function that only prefetches, and drops its calls. */
static inline void
mls_prefetch(const void *address)
{
	__asm__ volatile("prefetcht0 (%0)" : : "r"(address));
}

/* The same for a line that another core may have, and that is about to be written. */
static inline void
mls_prefetch_for_write(const void *address)
{
	__asm__ volatile("prefetchw (%0)" : : "r"(address));
}

/* Zeroed memory that starts on a cache line of its own. Freed with free(). */
static inline void *
mls_alloc_lines(size_t len)
{
	size_t size = mls_div_up(len, MLS_CACHE_LINE) * MLS_CACHE_LINE;
	void *memory = aligned_alloc(MLS_CACHE_LINE, size);

	return memory ? memset(memory, 0, size) : NULL;
}

/* A figure for the stats, which any thread may read. */
typedef _Atomic uint64_t mls_counter;

/* Adds to a counter that only this thread changes. */
static inline void
mls_count(mls_counter *counter, uint64_t n)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + n,
			      memory_order_relaxed);
}

#endif
