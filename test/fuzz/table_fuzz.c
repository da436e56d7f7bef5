/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The input is a table: the length of its meta (1), the meta, the start of every index block (24),
 * and the leaves. Whatever they hold, a merge must yield rising keys, and a look-up its own key.
 */

#include "fuzz/harness.h"
#include "l2_index/merge.h"

#define INDEX_BYTES 24u
#define MOST_LEAVES 40u
#define PER_LEAF (MLS_BLOCK_SIZE / MLS_RECORD_SIZE)

static void
sample(struct mls_encoder *input)
{
	const struct mls_table_summary summary = {.first = 0, .end = 400, .records = PER_LEAF + 4};
	uint8_t meta[40];
	struct mls_log log = {.meta = meta, .meta_len = sizeof(meta)};
	struct mls_record record;

	mls_table_encode_meta(&log, &summary, &summary.first, 1);
	mls_encode(input, 1, sizeof(meta));
	mls_encode_bytes(input, meta, sizeof(meta));
	mls_encode_bytes(input, (uint64_t[]){0, 3 * PER_LEAF, 0}, INDEX_BYTES);
	for (uint64_t i = 0; i < summary.records; i++) {
		mls_record_make(record.bytes, sizeof(record), 3 * i, i % 8, 3 * i + 2);
		mls_encode_bytes(input, &record, sizeof(record));
	}
}

static struct mls_log *
lay_out(struct mls_decoder *input)
{
	static uint8_t blocks[MOST_LEAVES + 4][MLS_BLOCK_SIZE];
	uint8_t meta[UINT8_MAX] = {0};
	uint8_t index[MLS_BLOCK_SIZE] = {0};
	uint32_t meta_len = mls_decode(input, 1);
	uint32_t leaves;
	size_t count = 0;

	mls_decode_into(input, meta, meta_len);
	mls_decode_into(input, index, INDEX_BYTES);
	leaves = mls_min(mls_div_up(mls_load(meta + 16, 4), PER_LEAF), MOST_LEAVES);
	for (uint32_t leaf = 1; leaf <= leaves; leaf++) {
		mls_decode_into(input, memset(blocks[count++], 0, MLS_BLOCK_SIZE),
				mls_min(input->left, PER_LEAF * MLS_RECORD_SIZE));
		if (leaf == leaves || leaf % mls_table_group_leaves(meta[28]) == 0) {
			memcpy(blocks[count++], index, MLS_BLOCK_SIZE);
			memcpy(blocks[count++], index, MLS_BLOCK_SIZE);
		}
	}
	return fuzz_add_log(1, blocks, mls_bytes(count), meta, meta_len);
}

static void
look_up(struct mls_table *table, struct mls_cache *cache, struct mls_reader *reader, uint64_t key)
{
	struct mls_table_block miss;
	struct mls_finger finger;
	const uint8_t *record;
	int rc;

	while ((rc = mls_table_get(table, cache, key, &record, &finger, &miss)) == -EAGAIN) {
		uint8_t *page = mls_cache_take(cache);

		FUZZ_REQUIRE(mls_table_read(reader, &miss, 1, page) == 0);
		mls_cache_put(cache, page, &table->slots[miss.index]);
	}
	FUZZ_REQUIRE(rc != 0 || (mls_record_key(record) <= key && key < mls_record_end(record)));
}

/* Returns whether the table is damaged. */
static bool
merge_all(struct mls_table *table, struct mls_reader *reader)
{
	const struct mls_slice slice = {table->summary.first, table->summary.end, table};
	struct mls_source source = {.record_size = MLS_RECORD_SIZE, .reader = reader};
	struct mls_merge merge = {
		.sources = &source, .source_count = 1, .record_size = MLS_RECORD_SIZE};
	struct mls_record record;
	uint64_t next = slice.first;

	FUZZ_REQUIRE(mls_source_open_slices(&source, &slice, 1, slice.first, slice.end) == 0);
	while (mls_merge_next_key(&merge) != MLS_NO_KEY) {
		merge.out = record.bytes;
		merge.out_end = record.bytes + sizeof(record);
		FUZZ_REQUIRE(mls_merge_until(&merge, slice.end) == 0 && merge.out == merge.out_end);
		FUZZ_REQUIRE(mls_record_key(record.bytes) >= next);
		next = mls_record_end(record.bytes);
		FUZZ_REQUIRE(next > mls_record_key(record.bytes) && next <= slice.end);
	}
	return source.damaged;
}

static int
run(const uint8_t *data, size_t size)
{
	struct mls_reader *reader;
	struct mls_table *table;
	struct mls_cache cache;
	int rc = mls_table_open(lay_out(&(struct mls_decoder){.data = data, .left = size}),
				MLS_RECORD_SIZE, &table);

	if (rc != 0) {
		return rc;
	}
	reader = mls_reader_create(&g_fuzz.disk, NULL, 4);
	FUZZ_REQUIRE(mls_cache_init(&cache, 8, NULL) == 0);
	for (uint64_t i = 0; i <= 16; i++) {
		look_up(table, &cache, reader,
			table->summary.first +
				(table->summary.end - 1 - table->summary.first) * i / 16);
	}
	rc = merge_all(table, reader);
	mls_table_put(table, &cache);
	mls_cache_destroy(&cache);
	mls_reader_destroy(reader);
	return rc;
}

const struct fuzz_target fuzz_target = {.sample = sample, .run = run, .in_fiber = true};
