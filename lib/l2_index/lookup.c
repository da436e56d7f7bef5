/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/lookup.h"

#include "l2_index/internal.h"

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
	static const struct mls_record hole = {{MLS_HOLE}};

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
	return hole.bytes;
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
load_block(struct mls_index *index, const struct mls_table_block *block)
{
	struct mls_reader *reader = mls_index_take_reader(index, &index->point_readers);
	uint8_t *page;
	int rc;

	if (!reader) {
		return -ENOMEM;
	}
	block->table->refs++;
	index->cache_misses++;
	page = mls_cache_take(&index->cache);
	rc = mls_table_read(reader, block, 1, page);
	mls_cache_put(&index->cache, page, rc == 0 ? &block->table->slots[block->index] : NULL);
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
		rc = load_block(index, miss);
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
