/* SPDX-License-Identifier: BSD-3-Clause */

/* Repeatable random numbers (SplitMix64). Any value seeds it: `struct sim_rng rng = {seed}`. */

#ifndef SIM_RNG_H
#define SIM_RNG_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct sim_rng {
	uint64_t state;
};

/* A bijection that spreads every bit over the result. */
static inline uint64_t
sim_mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
	return x ^ (x >> 31);
}

static inline uint64_t
sim_next(struct sim_rng *rng)
{
	rng->state += UINT64_C(0x9e3779b97f4a7c15);
	return sim_mix(rng->state);
}

/* From 0 to `bound` - 1; 0 if `bound` is 0. */
static inline uint64_t
sim_below(struct sim_rng *rng, uint64_t bound)
{
	return (uint64_t)(((unsigned __int128)sim_next(rng) * bound) >> 64);
}

/* From `low` to `high`, both included. */
static inline uint64_t
sim_between(struct sim_rng *rng, uint64_t low, uint64_t high)
{
	return low + sim_below(rng, high - low + 1);
}

static inline bool
sim_one_in(struct sim_rng *rng, uint64_t odds)
{
	return sim_below(rng, odds) == 0;
}

static inline void
sim_fill(struct sim_rng *rng, void *buf, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = sim_next(rng);

		memcpy((char *)buf + at, &word, len - at < sizeof(word) ? len - at : sizeof(word));
	}
}

#endif
