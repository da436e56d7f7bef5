/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The tables of one column family at one moment. A version never changes, so any core may read it;
 * references are counted on the writer thread. Level 0 is the bottom: the largest and oldest.
 */

#ifndef MLS_INDEX_VERSION_H
#define MLS_INDEX_VERSION_H

#include "l2_index/table.h"
#include "mls/stats.h"

/* A table, and the keys for which it counts in this version. */
struct mls_slice {
	uint64_t first;
	uint64_t end;
	struct mls_table *table;
};

/* Slices in order of their keys, which do not overlap. */
struct mls_level {
	struct mls_slice *slices;
	uint32_t count;
	uint64_t records;
};

struct mls_version {
	uint32_t level_count;
	struct mls_level levels[MLS_MAX_LEVELS];
	uint64_t unsettled;
	uint32_t tables;
	uint32_t refs;
};

/* Slices `at` to `at + removed` of a level give way to `added`, if any, and the next is clipped. */
struct mls_splice {
	uint32_t level;
	uint32_t at;
	uint32_t removed;
	struct mls_table *added;
	/* The new first key of the slice after those removed, or 0 to leave it. */
	uint64_t clip_to;
};

/* A version with room for so many slices on each level, all zero. NULL if memory is short. */
struct mls_version *mls_version_alloc(const uint32_t *counts);

/* At most one splice a level. NULL if memory is short. */
struct mls_version *mls_version_splice(const struct mls_version *version,
				       const struct mls_splice *splices, unsigned count);

void mls_version_put(struct mls_version *version, struct mls_cache *cache);

/* The first slice that ends above `key`, or the level's count. */
static inline uint32_t
mls_level_find(const struct mls_level *level, uint64_t key)
{
	uint32_t low = 0;

	for (uint32_t count = level->count + 1; count > 1;) {
		uint32_t half = count / 2;

		/* With no branch, which random keys would mispredict. */
		low += half & -(uint32_t)(level->slices[low + half - 1].end <= key);
		count -= half;
	}
	return low;
}

/* The slice that covers `key`, or NULL. */
static inline const struct mls_slice *
mls_level_slice(const struct mls_level *level, uint64_t key)
{
	uint32_t at = mls_level_find(level, key);

	return at < level->count && level->slices[at].first <= key ? &level->slices[at] : NULL;
}

#endif
