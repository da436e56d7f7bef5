/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/salvage/level_scan.h"

#include "base/bitmap.h"

/* The Bloom filter is asked key by key, so not for a lost leaf that covers more keys than this. */
#define MAX_FILTERED_KEYS (UINT64_C(1) << 24)

static const uint8_t *
record_at(const struct mls_level_scan *scan, uint32_t position)
{
	return scan->leaf_block + (size_t)position * MLS_RECORD_SIZE;
}

/*
 * A lost leaf is given all the keys that it may have had, and the filter excludes none. Between two
 * lost leaves the boundary is a guess, so they stay lost even if one reads later.
 */
static int
rebuild_index_block(struct mls_level_scan *scan)
{
	uint64_t least = scan->group.first;

	memset(scan->index_block, 0xff, MLS_BLOCK_SIZE);
	for (uint32_t i = 0; i < mls_table_group_size(&scan->group); i++) {
		struct mls_table_block leaf =
			mls_table_leaf_block(&scan->group, scan->index_block, i);
		int rc = mls_table_read(scan->reader, &leaf, MLS_READ_AHEAD, scan->leaf_block);

		if (rc != 0 && rc != -EBADMSG) {
			return rc;
		}
		if (rc != 0) {
			mls_bit_set(scan->guessed, i);
		}
		mls_store(scan->index_block + 8 * (size_t)i, 8,
			  rc == 0 ? mls_record_key(scan->leaf_block) : least);
		least = rc == 0 ? mls_record_end(record_at(scan, leaf.records - 1)) : least + 1;
	}
	return 0;
}

static int
load_group(struct mls_level_scan *scan, struct mls_table *table, uint64_t key)
{
	const uint32_t number = mls_table_find_group(table, key);
	int rc;

	if (scan->group.table == table && scan->group.group == number) {
		return 0;
	}
	scan->group = mls_table_index_block(table, number);
	scan->leaf.table = NULL;
	memset(scan->guessed, 0, sizeof(scan->guessed));
	rc = mls_table_read(scan->reader, &scan->group, 1, scan->index_block);
	scan->damaged |= rc == -EBADMSG;
	return rc == -EBADMSG ? rebuild_index_block(scan) : rc;
}

static int
load_leaf(struct mls_level_scan *scan, uint64_t key)
{
	const uint32_t number = mls_table_find_leaf(&scan->group, scan->index_block, key);
	const struct mls_table_block leaf =
		mls_table_leaf_block(&scan->group, scan->index_block, number);
	int rc;

	if (scan->leaf.table && scan->leaf.index == leaf.index) {
		return 0;
	}
	scan->leaf = leaf;
	scan->position = 0;
	rc = mls_bit_test(scan->guessed, number)
		     ? -EBADMSG
		     : mls_table_read(scan->reader, &leaf, MLS_READ_AHEAD, scan->leaf_block);
	scan->leaf_lost = rc == -EBADMSG;
	if (scan->leaf_lost) {
		scan->damaged = true;
		/* One record may have been a poisoned range. */
		scan->lost_records +=
			leaf.table->summary.poisoned ? leaf.end - leaf.first : leaf.records;
	}
	return scan->leaf_lost ? 0 : rc;
}

static struct mls_answer
ask_lost_leaf(const struct mls_level_scan *scan, uint64_t key)
{
	const struct mls_table_block *leaf = &scan->leaf;
	struct mls_answer answer = {.unknown = true, .end = leaf->end};

	if (leaf->table->summary.filtered && leaf->end - leaf->first <= MAX_FILTERED_KEYS) {
		answer.unknown = !mls_table_filter_excludes(leaf->table, scan->index_block, key);
		answer.end = key + 1;
	}
	return answer;
}

static struct mls_answer
ask_leaf(struct mls_level_scan *scan, uint64_t key)
{
	for (; scan->position < scan->leaf.records; scan->position++) {
		const uint8_t *record = record_at(scan, scan->position);
		const uint64_t end = mls_record_end(record);

		if (key < mls_record_key(record)) {
			return (struct mls_answer){.end = mls_record_key(record)};
		}
		if (key < end && mls_record_kind(record) != MLS_POISON) {
			return (struct mls_answer){.record = record, .end = end};
		}
		if (key < end) {
			scan->damaged = true;
			scan->lost_records =
				mls_min(scan->lost_records + (end - key), MLS_KEY_LIMIT);
			return (struct mls_answer){.unknown = true, .end = end};
		}
	}
	return (struct mls_answer){.end = scan->leaf.end};
}

int
mls_level_scan_ask(struct mls_level_scan *scan, uint64_t key, struct mls_answer *answer)
{
	const struct mls_level *level = scan->level;
	const uint32_t at = mls_level_find(level, key);
	const struct mls_slice *slice = &level->slices[at];
	int rc;

	if (at == level->count || key < slice->first) {
		*answer = (struct mls_answer){.end = at < level->count ? slice->first
								       : MLS_KEY_LIMIT};
		return 0;
	}
	if ((rc = load_group(scan, slice->table, key)) != 0 || (rc = load_leaf(scan, key)) != 0) {
		return rc;
	}
	*answer = scan->leaf_lost ? ask_lost_leaf(scan, key) : ask_leaf(scan, key);
	if (answer->end <= key) {
		/* The table is authentic, but its keys are out of order. */
		*answer = (struct mls_answer){.unknown = true, .end = slice->end};
		scan->damaged = true;
		scan->lost_records = MLS_KEY_LIMIT;
	}
	answer->end = mls_min(answer->end, slice->end);
	return 0;
}
