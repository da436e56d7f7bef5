/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding the newest record of a key in the main family. A key that has none gets a hole. The
 * record of a poisoned range is given as it is, so its key may be lower than the one asked for.
 */

#ifndef MLS_INDEX_LOOKUP_H
#define MLS_INDEX_LOOKUP_H

#include "l2_index/index.h"

/* For any core, inside a section of `index->grace`, or on the writer thread. */

/* False if a block is not in the cache: then ask mls_index_get, on the writer thread. */
bool mls_index_try_get(const struct mls_index *index, uint64_t first, uint32_t count,
		       struct mls_record *records);

/* Lets the cache misses of several look-ups overlap. */
void mls_index_prefetch(const struct mls_index *index, uint64_t key);

/*
 * Waits for the blocks that it needs. Where one is lost, the record is a poisoned range of the keys
 * that depend on it. Returns 0, -EIO or -ENOMEM.
 */
int mls_index_get(struct mls_index *index, uint64_t key, struct mls_record *record);

#endif
