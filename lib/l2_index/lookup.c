/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/lookup.h"

#include "l2_index/internal.h"
#include "l2_index/map.h"

static const struct mls_record g_hole = {{MLS_HOLE}};

static inline const uint8_t *
find_frozen(const struct mls_view *view, uint64_t key)
{
	return view->frozen && key >= view->frozen_first ? mls_memtable_get(view->frozen, key)
							 : NULL;
}

/* Returns NULL if a block is missing from the cache. `fingers` has one for each level. */
static const uint8_t *
find_in_tables(const struct mls_index *index, const struct mls_view *view, uint64_t key,
	       struct mls_finger *fingers, struct mls_table_block *miss)
{
	for (unsigned i = view->version->level_count; i-- > 0;) {
		struct mls_finger *finger = &fingers[i];
		const struct mls_slice *slice;
		const uint8_t *record;
		int rc;

		if (finger->next != finger->end && mls_record_key(finger->next) == key) {
			finger->next += MLS_RECORD_SIZE;
			return finger->next - MLS_RECORD_SIZE;
		}
		slice = mls_level_slice(&view->version->levels[i], key);
		if (!slice) {
			continue;
		}
		rc = mls_table_get(slice->table, &index->cache, key, &record, finger, miss);
		if (rc == -EAGAIN) {
			miss->first = mls_max(miss->first, slice->first);
		}
		if (rc != -ENOENT) {
			return rc == 0 ? record : NULL;
		}
	}
	return g_hole.bytes;
}

static inline void
clear_fingers(const struct mls_view *view, struct mls_finger *fingers)
{
	for (unsigned i = 0; i < view->version->level_count; i++) {
		fingers[i] = (struct mls_finger){0};
	}
}

/* A hint is into the first level that may have the key, so if it hits, that is the newest. */
static inline const uint8_t *
find_older(const struct mls_index *index, const struct mls_view *view, uint64_t key,
	   const uint8_t *hint, struct mls_finger *fingers, struct mls_table_block *miss)
{
	const uint8_t *record = find_frozen(view, key);

	if (record) {
		return record;
	}
	return hint && mls_record_key(hint) == key
		       ? hint
		       : find_in_tables(index, view, key, fingers, miss);
}

const uint8_t *
mls_index_try_get_older(const struct mls_index *index, const struct mls_view *view, uint64_t key,
			const uint8_t *hint, struct mls_finger *fingers)
{
	struct mls_table_block miss;

	return find_older(index, view, key, hint, fingers, &miss);
}

bool
mls_index_try_get(const struct mls_index *index, const struct mls_view *view, uint64_t first,
		  uint32_t count, const uint8_t *hint, struct mls_record *records)
{
	struct mls_finger fingers[MLS_MAX_LEVELS];
	struct mls_table_block miss;

	clear_fingers(view, fingers);
	for (uint32_t i = 0; i < count; i++, hint = NULL) {
		const uint8_t *record = mls_memtable_get(view->active, first + i);

		if (!record) {
			record = find_older(index, view, first + i, hint, fingers, &miss);
		}
		if (!record) {
			return false;
		}
		memcpy(records[i].bytes, record, MLS_RECORD_SIZE);
	}
	return true;
}

/* Notes that key `i` of the plan depends on a leaf that is not in the cache. */
static bool
plan_leaf(const struct mls_index *index, struct mls_leaf_plan *plan, uint32_t i, unsigned level,
	  const struct mls_table_block *leaf)
{
	struct mls_leaf_ref *ref = plan->leaves;

	while (ref < plan->leaves + plan->count &&
	       (ref->log_id != leaf->table->log->id || ref->index != leaf->index)) {
		ref++;
	}
	if (ref == plan->leaves + plan->count) {
		if (plan->count == MLS_PLAN_LEAVES || !mls_map_find(&index->cache, leaf, ref)) {
			return false;
		}
		ref->level = level;
		ref->keys = 0;
		plan->count++;
	}
	ref->keys |= UINT32_C(1) << i;
	return true;
}

/* Returns what holds if none of the planned leaves has the key, or NULL if there is no plan. */
static const uint8_t *
plan_key(const struct mls_index *index, const struct mls_view *view, uint64_t key, uint32_t i,
	 struct mls_leaf_plan *plan)
{
	const uint8_t *record = mls_memtable_get(view->active, key);

	record = record ? record : find_frozen(view, key);
	for (unsigned level = view->version->level_count; !record && level-- > 0;) {
		const struct mls_slice *slice = mls_level_slice(&view->version->levels[level], key);
		struct mls_table_block miss;
		struct mls_finger finger;
		const uint8_t *found;
		int rc = slice ? mls_table_get(slice->table, &index->cache, key, &found, &finger,
					       &miss)
			       : -ENOENT;

		if (rc == -EAGAIN && (miss.twinned || !plan_leaf(index, plan, i, level, &miss))) {
			return NULL;
		}
		if (rc == -EAGAIN && key >= slice->table->dense_from) {
			break;
		}
		record = rc == 0 ? found : NULL;
	}
	return record ? record : g_hole.bytes;
}

bool
mls_index_plan_get(const struct mls_index *index, const struct mls_view *view, uint64_t first,
		   uint32_t count, struct mls_record *records, struct mls_leaf_plan *plan)
{
	assert(count <= MLS_PLAN_KEYS);
	plan->count = 0;
	for (uint32_t i = 0; i < count; i++) {
		const uint8_t *record = plan_key(index, view, first + i, i, plan);

		if (!record) {
			return false;
		}
		memcpy(records[i].bytes, record, MLS_RECORD_SIZE);
	}
	return true;
}

void
mls_leaf_apply(const struct mls_leaf_ref *ref, const uint8_t *leaf, uint64_t first,
	       struct mls_record *records, uint8_t *ranks)
{
	for (uint32_t keys = ref->keys; keys != 0; keys &= keys - 1) {
		const unsigned i = __builtin_ctz(keys);
		const uint8_t *record = mls_leaf_find(leaf, ref->records, first + i);

		if (record && ref->level + 1u > ranks[i]) {
			ranks[i] = ref->level + 1;
			memcpy(records[i].bytes, record, MLS_RECORD_SIZE);
		}
	}
}

void
mls_index_adopt_leaf(struct mls_index *index, const struct mls_leaf_ref *ref, uint64_t key,
		     const uint8_t *leaf)
{
	uint8_t *page = mls_cache_take(&index->cache);
	const struct mls_version *version = mls_index_view(index)->version;
	const struct mls_slice *slice = ref->level < version->level_count
						? mls_level_slice(&version->levels[ref->level], key)
						: NULL;

	memcpy(page, leaf, MLS_BLOCK_SIZE);
	mls_cache_put(&index->cache, page,
		      slice && slice->table->log->id == ref->log_id
			      ? &slice->table->slots[ref->index]
			      : NULL);
}

const uint8_t *
mls_index_prefetch_older(const struct mls_index *index, const struct mls_view *view, uint64_t key)
{
	if (view->frozen && key >= view->frozen_first) {
		mls_memtable_prefetch(view->frozen, key);
	}
	for (unsigned i = view->version->level_count; i-- > 0;) {
		const struct mls_slice *slice = mls_level_slice(&view->version->levels[i], key);
		const uint8_t *hint = NULL;

		if (slice &&
		    mls_table_prefetch(slice->table, &index->cache, key, &hint) != -ENOENT) {
			return hint;
		}
	}
	return NULL;
}

const uint8_t *
mls_index_prefetch(const struct mls_index *index, const struct mls_view *view, uint64_t key)
{
	mls_memtable_prefetch(view->active, key);
	return mls_index_prefetch_older(index, view, key);
}

/* The table may be gone from the view when this returns. */
static int
load_block(struct mls_index *index, const struct mls_table_block *block, bool with_map)
{
	mls_cache_slot *slot = &block->table->slots[block->index];
	struct mls_reader *reader = mls_index_take_reader(index, &index->point_readers);
	uint8_t *page;
	int rc;

	if (!reader) {
		return -ENOMEM;
	}
	block->table->refs++;
	index->cache_misses++;
	if (with_map && !block->twinned) {
		mls_map_load(&index->cache, reader, block);
	}
	page = mls_cache_take(&index->cache);
	rc = mls_table_read(reader, block, 1, page);
	mls_cache_put(&index->cache, page, rc == 0 ? slot : NULL);
	if (block->twinned) {
		mls_cache_favour(&index->cache, slot);
	}
	mls_table_put(block->table, &index->cache);
	mls_index_give_reader(&index->point_readers, reader);
	return rc;
}

/* Each round starts from the top, so the answer is the newest at the moment of return. */
static int
get(struct mls_index *index, uint64_t key, bool with_active, struct mls_record *out,
    struct mls_table_block *miss)
{
	for (;;) {
		const struct mls_view *view = mls_index_view(index);
		const uint8_t *record = with_active ? mls_memtable_get(view->active, key) : NULL;
		struct mls_finger fingers[MLS_MAX_LEVELS];
		int rc;

		clear_fingers(view, fingers);
		if (!record) {
			record = find_older(index, view, key, NULL, fingers, miss);
		}
		if (record) {
			memcpy(out->bytes, record, MLS_RECORD_SIZE);
			return 0;
		}
		rc = load_block(index, miss, with_active);
		if (rc != 0) {
			return rc;
		}
	}
}

int
mls_index_get(struct mls_index *index, uint64_t key, struct mls_record *record)
{
	struct mls_table_block lost;
	int rc = get(index, key, true, record, &lost);

	if (rc == -EBADMSG) {
		mls_record_make(record->bytes, MLS_RECORD_SIZE, lost.first, MLS_POISON | MLS_UNREAD,
				lost.end);
		return 0;
	}
	return rc;
}

int
mls_index_get_older(struct mls_index *index, uint64_t key, struct mls_record *record,
		    struct mls_table_block *lost)
{
	return get(index, key, false, record, lost);
}
