/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A table's map: for each of its blocks, the place on the base, the key and the tag. With that any
 * core can read a leaf in one request, and needs neither the log nor its Merkle nodes. A map is not
 * stored: the writer makes its pages as look-ups miss, and keeps them in the cache.
 *
 * Nothing keeps the block at that place, since its log may be moved or deleted. A block that passes
 * its check is the right one whenever it was read; one that fails is left to the writer.
 */

#ifndef MLS_INDEX_MAP_H
#define MLS_INDEX_MAP_H

#include "l2_index/table.h"

/* All that it takes to read a leaf and use it, with no pointer into the index. */
struct mls_leaf_ref {
	uint8_t entry[MLS_ENTRY_SIZE];
	uint64_t address;
	uint64_t log_id;
	uint32_t index;
	uint32_t records;
	/* Its level, and a mask of the keys that a look-up wants from it. */
	uint32_t level;
	uint32_t keys;
};

/*
 * Sets all but the last two fields. False if that page of the map is not cached. As mls_cache_get.
 */
bool mls_map_find(const struct mls_cache *cache, const struct mls_table_block *leaf,
		  struct mls_leaf_ref *ref);

/* Caches the page for a leaf if it can, or brings it up to date. Waits; hold the table. */
void mls_map_load(struct mls_cache *cache, struct mls_reader *reader,
		  const struct mls_table_block *leaf);

#endif
