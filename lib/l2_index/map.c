/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/map.h"

struct page {
	/* These change when the log moves. */
	_Atomic uint64_t addresses[MLS_MAP_BLOCKS];
	uint8_t entries[MLS_MAP_BLOCKS][MLS_ENTRY_SIZE];
};

_Static_assert(sizeof(struct page) <= MLS_BLOCK_SIZE, "a page of the cache");

static mls_cache_slot *
slot_of(const struct mls_table_block *leaf)
{
	return &leaf->table->map_slots[leaf->index / MLS_MAP_BLOCKS];
}

bool
mls_map_find(const struct mls_cache *cache, const struct mls_table_block *leaf,
	     struct mls_leaf_ref *ref)
{
	const struct page *page = (const struct page *)mls_cache_get(cache, slot_of(leaf));
	const uint32_t i = leaf->index % MLS_MAP_BLOCKS;

	if (!page) {
		return false;
	}
	memcpy(ref->entry, page->entries[i], MLS_ENTRY_SIZE);
	ref->address = atomic_load_explicit(&page->addresses[i], memory_order_relaxed);
	ref->log_id = leaf->table->log->id;
	ref->index = leaf->index;
	ref->records = leaf->records;
	return true;
}

static void
set_addresses(struct page *page, const struct mls_log *log, uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		uint64_t run = 1;
		uint64_t address = mls_log_address(log, mls_log_position(log, 0, first + i), &run);

		atomic_store_explicit(&page->addresses[i], address, memory_order_relaxed);
	}
}

void
mls_map_load(struct mls_cache *cache, struct mls_reader *reader, const struct mls_table_block *leaf)
{
	const struct mls_log *log = leaf->table->log;
	const uint32_t first = leaf->index - leaf->index % MLS_MAP_BLOCKS;
	const uint32_t count = mls_min(mls_log_blocks(log) - first, MLS_MAP_BLOCKS);
	struct page *page = (struct page *)mls_cache_get(cache, slot_of(leaf));
	int rc = 0;

	if (page) {
		set_addresses(page, log, first, count);
		return;
	}
	page = (struct page *)mls_cache_take(cache);
	for (uint32_t i = 0; i < count && rc == 0; i++) {
		rc = mls_read_entry(reader, log, first + i, page->entries[i]);
	}
	set_addresses(page, log, first, count);
	mls_cache_put(cache, (uint8_t *)page, rc == 0 ? slot_of(leaf) : NULL);
	mls_cache_favour(cache, slot_of(leaf));
}
