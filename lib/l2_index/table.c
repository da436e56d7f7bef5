/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A table's meta:
 *
 *   0       8     16        20          24         28         29     32
 *   | first | end | records | unsettled | poisoned | filtered | clip | each group's first key (8)
 */

#include "l2_index/table.h"

#define META_SIZE 32u

uint32_t
mls_table_blocks(uint32_t leaves, bool filtered)
{
	return leaves + 2 * mls_div_up(leaves, mls_table_group_leaves(filtered));
}

uint32_t
mls_table_meta_size(uint32_t leaves, bool filtered)
{
	return META_SIZE + 8 * mls_div_up(leaves, mls_table_group_leaves(filtered));
}

void
mls_table_encode_meta(struct mls_log *log, const struct mls_table_summary *summary,
		      const uint64_t *group_keys, uint32_t groups)
{
	uint8_t *meta = log->meta;

	mls_store(meta, 8, summary->first);
	mls_store(meta + 8, 8, summary->end);
	mls_store(meta + 16, 4, summary->records);
	mls_store(meta + 20, 4, summary->unsettled);
	mls_store(meta + 24, 4, summary->poisoned);
	mls_store(meta + 28, 1, summary->filtered);
	mls_store(meta + 29, 3, summary->clip);
	if (group_keys) {
		assert(META_SIZE + 8 * groups <= log->meta_len);
		log->meta_len = META_SIZE + 8 * groups;
		memcpy(meta + META_SIZE, group_keys, 8 * (size_t)groups);
	}
}

static bool
decode_summary(struct mls_table *table, struct mls_decoder *decoder)
{
	struct mls_table_summary *summary = &table->summary;
	uint64_t clip;

	summary->first = mls_decode(decoder, 8);
	summary->end = mls_decode(decoder, 8);
	summary->records = mls_decode(decoder, 4);
	summary->unsettled = mls_decode(decoder, 4);
	summary->poisoned = mls_decode(decoder, 4);
	summary->filtered = mls_decode(decoder, 1) != 0;
	clip = mls_decode(decoder, 3);
	summary->clip = mls_min(clip, MLS_CLIPPED_TARGET);

	table->leaf_records = MLS_BLOCK_SIZE / table->record_size;
	table->leaves = mls_div_up(summary->records, table->leaf_records);
	table->group_leaves = mls_table_group_leaves(summary->filtered);
	table->groups = mls_div_up(table->leaves, table->group_leaves);
	return !decoder->failed && clip == summary->clip && summary->first < summary->end &&
	       summary->end <= MLS_KEY_LIMIT && table->leaves > 0 &&
	       table->leaves <= MLS_MAX_TABLE_LEAVES && decoder->left == 8 * (size_t)table->groups;
}

static bool
decode_group_keys(struct mls_table *table, struct mls_decoder *decoder)
{
	for (uint32_t i = 0; i < table->groups; i++) {
		table->group_keys[i] = mls_decode(decoder, 8);
		if (i > 0 && table->group_keys[i] <= table->group_keys[i - 1]) {
			return false;
		}
	}
	table->group_keys[table->groups] = table->summary.end;
	return table->group_keys[0] <= table->summary.first &&
	       table->group_keys[table->groups - 1] < table->summary.end;
}

static size_t
slot_count(size_t blocks)
{
	return blocks + mls_div_up(blocks, MLS_MAP_BLOCKS);
}

int
mls_table_open(struct mls_log *log, uint32_t record_size, struct mls_table **table)
{
	struct mls_decoder decoder = {.data = log->meta, .left = log->meta_len};
	struct mls_table head = {.record_size = record_size, .refs = 1};
	size_t blocks;

	if (!decode_summary(&head, &decoder)) {
		return -EBADMSG;
	}
	blocks = mls_table_blocks(head.leaves, head.summary.filtered);
	if (log->length != mls_bytes(blocks)) {
		return -EBADMSG;
	}
	*table = calloc(1, sizeof(head) + 8 * ((size_t)head.groups + 1) +
				   slot_count(blocks) * sizeof(mls_cache_slot));
	if (!*table) {
		return -ENOMEM;
	}
	head.group_keys = (uint64_t *)(*table + 1);
	head.slots = (mls_cache_slot *)(head.group_keys + head.groups + 1);
	head.map_slots = head.slots + blocks;
	if (!decode_group_keys(&head, &decoder)) {
		free(*table);
		*table = NULL;
		return -EBADMSG;
	}
	head.dense_from = head.summary.end - head.group_keys[0] == head.summary.records &&
					  record_size == MLS_RECORD_SIZE
				  ? head.group_keys[0]
				  : MLS_NO_KEY;
	head.log = mls_log_get(log);
	**table = head;
	return 0;
}

void
mls_table_put(struct mls_table *table, struct mls_cache *cache)
{
	if (table && --table->refs == 0) {
		mls_cache_drop(
			cache, table->slots,
			slot_count(mls_table_blocks(table->leaves, table->summary.filtered)));
		mls_log_put(table->log);
		free(table);
	}
}

/* A key sets four bits of one word, so a test costs one cache miss. */
static size_t
filter_offset(uint64_t hash)
{
	return 8 * (MLS_FILTERED_GROUP_LEAVES + ((hash >> 32) * MLS_FILTER_WORDS >> 32));
}

static uint64_t
filter_bits(uint64_t hash)
{
	uint64_t bits = 0;

	for (unsigned shift = 8; shift < 32; shift += 6) {
		bits |= UINT64_C(1) << (hash >> shift & 63);
	}
	return bits;
}

void
mls_table_filter_add(uint8_t *index_block, uint64_t key)
{
	uint64_t hash = mls_mix(key);
	uint8_t *word = index_block + filter_offset(hash);

	mls_store(word, 8, mls_load(word, 8) | filter_bits(hash));
}

/* A poisoned range is filed under its first key alone, so the filter cannot speak for it. */
bool
mls_table_filter_excludes(const struct mls_table *table, const uint8_t *index_block, uint64_t key)
{
	uint64_t hash;

	if (!table->summary.filtered || table->summary.poisoned > 0) {
		return false;
	}
	hash = mls_mix(key);
	return (~mls_load(index_block + filter_offset(hash), 8) & filter_bits(hash)) != 0;
}

/* Ascending keys at a fixed stride, each stored shifted left. */
struct keys {
	const uint8_t *base;
	size_t stride;
	unsigned shift;
	uint32_t count;
};

static inline uint64_t
key_at(const struct keys *keys, uint32_t index)
{
	return mls_load(keys->base + index * keys->stride, 8) >> keys->shift;
}

/* Where `key` would be if [first, end) were evenly filled, as it tends to be with addresses. */
static inline uint32_t
guess(uint32_t count, uint64_t first, uint64_t end, uint64_t key)
{
	if (key < first || key >= end) {
		return 0;
	}
	return end - first == count ? key - first : (key - first) * count / (end - first);
}

/* The last index whose key is at most `key`, or 0. Gallops away from a guess. */
static inline uint32_t
search(const struct keys *keys, uint32_t start, uint64_t key)
{
	uint64_t there = key_at(keys, start);
	uint32_t low = start;
	uint32_t high = start;
	uint32_t step = 1;

	if (there == key) {
		return start;
	}
	if (there < key) {
		for (; low + step < keys->count && key_at(keys, low + step) <= key; step *= 2) {
			low += step;
		}
		high = mls_min(low + step, keys->count);
	} else {
		for (; high > step && key_at(keys, high - step) > key; step *= 2) {
			high -= step;
		}
		low = high > step ? high - step : 0;
	}
	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		if (key_at(keys, middle) <= key) {
			low = middle;
		} else {
			high = middle;
		}
	}
	return low;
}

uint32_t
mls_table_find_group(const struct mls_table *table, uint64_t key)
{
	struct keys keys = {(const uint8_t *)table->group_keys, 8, 0, table->groups};

	if (keys.count == 1) {
		return 0;
	}
	return search(&keys, guess(keys.count, table->group_keys[0], table->summary.end, key), key);
}

struct mls_table_block
mls_table_index_block(struct mls_table *table, uint32_t group)
{
	uint32_t leaves_so_far =
		mls_min((uint64_t)(group + 1) * table->group_leaves, table->leaves);

	return (struct mls_table_block){
		.table = table,
		.group = group,
		.index = leaves_so_far + 2 * group,
		.twinned = true,
		.first = table->group_keys[group],
		.end = table->group_keys[group + 1],
	};
}

uint32_t
mls_table_find_leaf(const struct mls_table_block *group, const uint8_t *index_block, uint64_t key)
{
	struct keys keys = {index_block, 8, 0, mls_table_group_size(group)};

	return search(&keys, guess(keys.count, group->first, group->end, key), key);
}

struct mls_table_block
mls_table_leaf_block(const struct mls_table_block *group, const uint8_t *index_block, uint32_t leaf)
{
	const struct mls_table *table = group->table;
	uint32_t before = group->group * table->group_leaves + leaf;
	bool last = leaf + 1 == mls_table_group_size(group);

	return (struct mls_table_block){
		.table = group->table,
		.group = group->group,
		.index = before + 2 * group->group,
		.records = mls_min(table->leaf_records,
				   table->summary.records - before * table->leaf_records),
		.first = mls_load(index_block + 8 * (size_t)leaf, 8),
		.end = last ? group->end : mls_load(index_block + 8 * ((size_t)leaf + 1), 8),
	};
}

/* Where a range was written in full, a record's place follows from its key alone. */
static inline bool
locate_dense(const struct mls_table *table, const struct mls_cache *cache, uint64_t key,
	     struct keys *leaf, uint32_t *start)
{
	const uint32_t leaf_records = MLS_BLOCK_SIZE / MLS_RECORD_SIZE;
	uint32_t ordinal = key - table->dense_from;
	uint32_t number = ordinal / leaf_records;
	uint32_t group = number >> __builtin_ctz(table->group_leaves);

	*leaf = (struct keys){
		mls_cache_get(cache, &table->slots[number + 2 * group]), MLS_RECORD_SIZE, 8,
		mls_min(leaf_records, table->summary.records - number * leaf_records)};
	*start = ordinal % leaf_records;
	return leaf->base != NULL;
}

/* Finds the cached leaf for a key, and the likeliest place in it. */
static inline __attribute__((always_inline)) int
locate(struct mls_table *table, const struct mls_cache *cache, uint64_t key, struct keys *leaf,
       uint32_t *start, struct mls_table_block *miss)
{
	struct mls_table_block block;
	const uint8_t *page;

	if (key >= table->dense_from && key < table->summary.end &&
	    locate_dense(table, cache, key, leaf, start)) {
		return 0;
	}
	block = mls_table_index_block(table, mls_table_find_group(table, key));
	page = mls_cache_get(cache, &table->slots[block.index]);
	if (page) {
		if (mls_table_filter_excludes(table, page, key)) {
			return -ENOENT;
		}
		block = mls_table_leaf_block(&block, page, mls_table_find_leaf(&block, page, key));
		page = mls_cache_get(cache, &table->slots[block.index]);
	}
	if (!page) {
		*miss = block;
		return -EAGAIN;
	}
	*leaf = (struct keys){page, table->record_size, 8, block.records};
	*start = guess(block.records, block.first, block.end, key);
	return 0;
}

int
mls_table_get(struct mls_table *table, const struct mls_cache *cache, uint64_t key,
	      const uint8_t **record, struct mls_finger *finger, struct mls_table_block *miss)
{
	struct keys leaf;
	uint32_t start;
	int rc = locate(table, cache, key, &leaf, &start, miss);

	if (rc != 0) {
		return rc;
	}
	*record = leaf.base + search(&leaf, start, key) * leaf.stride;
	finger->next = *record + leaf.stride;
	finger->end = leaf.base + leaf.count * leaf.stride;
	return mls_record_key(*record) <= key && key < mls_record_end(*record) ? 0 : -ENOENT;
}

int
mls_table_prefetch(struct mls_table *table, const struct mls_cache *cache, uint64_t key,
		   const uint8_t **hint)
{
	struct mls_table_block miss;
	struct keys leaf;
	uint32_t start;
	int rc = locate(table, cache, key, &leaf, &start, &miss);

	if (rc == 0) {
		*hint = leaf.base + start * leaf.stride;
		mls_prefetch(*hint);
		mls_prefetch(*hint + leaf.stride - 1);
	}
	return rc;
}

const uint8_t *
mls_leaf_find(const uint8_t *leaf, uint32_t records, uint64_t key)
{
	const struct keys keys = {leaf, MLS_RECORD_SIZE, 8, records};
	uint32_t start = guess(records, key_at(&keys, 0), key_at(&keys, records - 1) + 1, key);
	const uint8_t *record = leaf + search(&keys, start, key) * keys.stride;

	return mls_record_key(record) <= key && key < mls_record_end(record) ? record : NULL;
}

/*
 * An index block says nothing that its group's leaves do not. They are read last first, since what
 * destroyed it is likeliest to have hit those next to it.
 */
static int
derive_index_block(struct mls_reader *reader, const struct mls_table_block *group, uint8_t *out)
{
	const struct mls_table *table = group->table;
	uint8_t records[MLS_BLOCK_SIZE];

	memset(out, 0, MLS_BLOCK_SIZE);
	for (uint32_t i = mls_table_group_size(group); i-- > 0;) {
		const struct mls_table_block leaf = mls_table_leaf_block(group, out, i);
		int rc = mls_read_block(reader, table->log, leaf.index, 1, records);

		if (rc != 0) {
			return rc;
		}
		mls_store(out + 8 * (size_t)i, 8, mls_record_key(records));
		for (size_t j = 0; table->summary.filtered && j < leaf.records; j++) {
			mls_table_filter_add(out, mls_record_key(records + j * table->record_size));
		}
	}
	return 0;
}

int
mls_table_read(struct mls_reader *reader, const struct mls_table_block *block, uint32_t ahead,
	       uint8_t *out)
{
	int rc = mls_read_block(reader, block->table->log, block->index, ahead, out);

	if (rc == -EBADMSG && block->twinned) {
		rc = mls_read_block(reader, block->table->log, block->index + 1, ahead, out);
	}
	return rc == -EBADMSG && block->twinned ? derive_index_block(reader, block, out) : rc;
}
