/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A set of logical blocks that fail to read. It is a report only: reads do not use it.
 *
 * Users erase what it names, so it never holds a block that was not added. When it is full, or
 * memory is short, it leaves ranges out instead.
 */

#ifndef MLS_BLOCK_DAMAGE_H
#define MLS_BLOCK_DAMAGE_H

#include "base/util.h"

#define MLS_DAMAGE_MOST 65536u

struct mls_damage_range {
	uint64_t first;
	uint64_t end;
};

/* In blocks, in order, and apart. Zero it to start. */
struct mls_damage {
	struct mls_damage_range *ranges;
	size_t count;
	size_t room;
	/* How often a range was left out. */
	uint64_t omitted;
};

void mls_damage_add(struct mls_damage *damage, uint64_t first, uint64_t end);
void mls_damage_heal(struct mls_damage *damage, uint64_t first, uint64_t end);
/* Empties it, and frees its memory. */
void mls_damage_clear(struct mls_damage *damage);

/* The first range that ends above `block`. If there is none, both ends are UINT64_MAX. */
struct mls_damage_range mls_damage_next(const struct mls_damage *damage, uint64_t block);

static inline bool
mls_damage_has(const struct mls_damage *damage, uint64_t block)
{
	return mls_damage_next(damage, block).first <= block;
}

#endif
