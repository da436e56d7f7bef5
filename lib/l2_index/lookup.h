/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding the newest record of a key in the main family. A key that has none gets a hole. The
 * record of a poisoned range is given as it is, so its key may be lower than the one asked for.
 */

#ifndef MLS_INDEX_LOOKUP_H
#define MLS_INDEX_LOOKUP_H

#include "l2_index/index.h"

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

/* `hint` is for the first key. False if a block is not in the cache: then ask mls_index_get. */
bool mls_index_try_get(const struct mls_index *index, const struct mls_view *view, uint64_t first,
		       uint32_t count, const uint8_t *hint, struct mls_record *records);

/*
 * Waits for the blocks that it needs. Where one is lost, the record is a poisoned range of the keys
 * that depend on it. Returns 0, -EIO or -ENOMEM.
 */
int mls_index_get(struct mls_index *index, uint64_t key, struct mls_record *record);

#endif
