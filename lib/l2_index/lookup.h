/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding the newest record of a key in the main family. A key that has none gets a hole. The
 * record of a poisoned range is given as it is, so its key may be lower than the one asked for.
 */

#ifndef MLS_INDEX_LOOKUP_H
#define MLS_INDEX_LOOKUP_H

#include "l2_index/index.h"
#include "l2_index/map.h"

#define MLS_PLAN_KEYS 32u
#define MLS_PLAN_LEAVES 8u

/* The leaves that a look-up must read. It holds their keys, so it belongs in secret memory. */
struct mls_leaf_plan {
	struct mls_leaf_ref leaves[MLS_PLAN_LEAVES];
	uint32_t count;
};

/* For any core, inside one section of `index->grace`; or for the writer, between two waits. */

static inline const struct mls_view *
mls_index_view(const struct mls_index *index)
{
	return atomic_load_explicit(&index->view, memory_order_acquire);
}

/*
 * Returns where the tables are likely to have a key, or NULL, and asks the processor for that
 * memory. Prefetching several keys before getting any lets their cache misses overlap.
 */
const uint8_t *mls_index_prefetch(const struct mls_index *index, const struct mls_view *view,
				  uint64_t key);

/* `hint` is for the first key. False if a block is not in the cache: then plan. */
bool mls_index_try_get(const struct mls_index *index, const struct mls_view *view, uint64_t first,
		       uint32_t count, const uint8_t *hint, struct mls_record *records);

/*
 * Lists every leaf, on any level, that may have one of the keys and is not in the cache, so that
 * the caller can read them all at once, outside the section. `records` get what holds if no such
 * leaf has the key. False if more than leaves is missing, or too many: then ask mls_index_get.
 */
bool mls_index_plan_get(const struct mls_index *index, const struct mls_view *view, uint64_t first,
			uint32_t count, struct mls_record *records, struct mls_leaf_plan *plan);

/*
 * Takes what a planned leaf has of the keys, unless a newer one had them. `ranks` has a byte for
 * each key, and starts zeroed. The records count only once every leaf of the plan is applied. From
 * any thread, at any time.
 */
void mls_leaf_apply(const struct mls_leaf_ref *ref, const uint8_t *leaf, uint64_t first,
		    struct mls_record *records, uint8_t *ranks);

/* The rest are for the writer. */

/* Caches a leaf that was planned for `key`, if its table is still there. Waits. */
void mls_index_adopt_leaf(struct mls_index *index, const struct mls_leaf_ref *ref, uint64_t key,
			  const uint8_t *leaf);

/*
 * Waits for the blocks that it needs. Where one is lost, the record is a poisoned range of the keys
 * that depend on it. Returns 0, -EIO or -ENOMEM.
 */
int mls_index_get(struct mls_index *index, uint64_t key, struct mls_record *record);

#endif
