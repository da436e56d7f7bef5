/* SPDX-License-Identifier: BSD-3-Clause */

/* Sorted tables against a model: the array of their keys. */

#include "l2_index/source.h"
#include "l2_index/table_writer.h"
#include "unit/base/rig.h"

static struct mls_store g_store;
static struct mls_cache g_cache;
static struct mls_reader *g_reader;
static struct mls_table *g_table;
static uint64_t *g_keys;
static uint32_t g_count;
static uint64_t g_leaves_read;

/* Gaps of any size up to 2^`spread`, so that guesses from an even spread are far off. */
static void
write_table(uint32_t record_size, uint32_t count, bool filtered, unsigned spread)
{
	static struct mls_table_writer writer;
	const uint32_t per_leaf = MLS_BLOCK_SIZE / record_size;
	const uint32_t leaves = mls_div_up(count, per_leaf);

	rig_store_init(&g_store, 7, 2000);
	CHECK_OK(mls_cache_init(&g_cache, 16, NULL));
	g_reader = mls_reader_create(&g_rig.disk, &g_store.nodes, MLS_READ_AHEAD);
	g_keys = sim_alloc(((size_t)count + 1) * sizeof(*g_keys));
	g_count = count;
	writer.appender = mls_appender_create(&g_rig.disk, MLS_CAUSE_TABLE);
	writer.record_size = record_size;
	CHECK_OK(mls_store_create(&g_store, 1, 1, mls_bytes(mls_table_blocks(leaves, filtered)),
				  mls_table_meta_size(leaves, filtered), &writer.log));
	mls_appender_start(writer.appender, writer.log);
	mls_table_writer_start(&writer, filtered);
	for (uint32_t i = 0; i < count; i++) {
		g_keys[i] = (i ? g_keys[i - 1] : 4) + 1 + rig_below(1u << rig_below(spread + 1));
		mls_record_make(mls_table_writer_leaf(&writer) + i % per_leaf * record_size,
				record_size, g_keys[i], MLS_PUT | (i % 2 ? 0 : MLS_SETTLED), i);
		if ((i + 1) % per_leaf == 0 || i + 1 == count) {
			CHECK_OK(mls_table_writer_add(&writer, i % per_leaf + 1));
		}
	}
	g_keys[count] = g_keys[count - 1] + 1;
	CHECK_OK(mls_table_writer_finish(&writer));
	CHECK_OK(mls_table_open(writer.log, record_size, &g_table));
	CHECK(g_table->summary.first == g_keys[0] && g_table->summary.end == g_keys[count]);
	CHECK(g_table->summary.records == count && g_table->summary.unsettled == count / 2);
	mls_log_put(writer.log);
	mls_appender_destroy(writer.appender);
}

static void
drop_table(void)
{
	mls_table_put(g_table, &g_cache);
	CHECK_EQ(mls_cache_room(&g_cache), g_cache.capacity);
	mls_cache_destroy(&g_cache);
	mls_reader_destroy(g_reader);
	mls_store_destroy(&g_store);
	free(g_keys);
}

/* The key's value, which is its place in the model, or an errno. */
static int64_t
get(uint64_t key)
{
	struct mls_table_block miss;
	struct mls_finger finger;
	const uint8_t *record;
	int rc;

	while ((rc = mls_table_get(g_table, &g_cache, key, &record, &finger, &miss)) == -EAGAIN) {
		uint8_t *page = mls_cache_take(&g_cache);

		CHECK(miss.first <= key && key < miss.end);
		g_leaves_read += !miss.twinned;
		rc = mls_table_read(g_reader, &miss, 1, page);
		mls_cache_put(&g_cache, page, rc == 0 ? &g_table->slots[miss.index] : NULL);
		if (rc != 0) {
			return rc;
		}
	}
	return rc == 0 ? (int64_t)mls_record_word(record) : rc;
}

/* Records [from, to) must come in order, with one poisoned range for those in [lost, lost_end). */
static void
check_stream(uint32_t from, uint32_t to, uint32_t lost, uint32_t lost_end)
{
	static struct mls_source source;
	const struct mls_slice slice = {g_keys[0], g_keys[g_count], g_table};

	source = (struct mls_source){.record_size = g_table->record_size, .reader = g_reader};
	CHECK_OK(mls_source_open_slices(&source, &slice, 1, g_keys[from], g_keys[to]));
	for (uint32_t i = from; i < to; i++) {
		CHECK_EQ(source.key, g_keys[i]);
		if (i >= lost && i < lost_end) {
			CHECK_EQ(mls_record_kind(source.record), MLS_POISON);
			CHECK_EQ(mls_record_end(source.record), g_keys[lost_end]);
			i = lost_end - 1;
		} else {
			CHECK_EQ(mls_record_word(source.record), i);
		}
		CHECK_OK(mls_source_advance(&source, source.record_size));
	}
	CHECK(source.key >= g_keys[to]);
}

static void
every_key_is_found_and_no_other(void)
{
	static const uint32_t leaves[] = {0, 1, 32, 64, 100, 512};

	for (unsigned i = 0; i < 4 * MLS_COUNT_OF(leaves); i++) {
		uint32_t size = i / 2 % 2 ? MLS_WORD_RECORD_SIZE : MLS_RECORD_SIZE;
		uint32_t count = leaves[i / 4] * (MLS_BLOCK_SIZE / size) + (i % 3 != 0 || i < 4);

		write_table(size, count, i % 2, i % 5 * 6);
		for (uint32_t j = 0; j < count; j++) {
			CHECK_EQ(get(g_keys[j]), j);
			CHECK(g_keys[j] + 1 == g_keys[j + 1] || get(g_keys[j] + 1) == -ENOENT);
		}
		check_stream(0, count, 0, 0);
		for (unsigned j = 0; j < 10; j++) {
			uint32_t from = rig_below(count);

			check_stream(from, mls_min(count, from + 1 + rig_below(5000)), 0, 0);
		}
		drop_table();
	}
}

static void
a_filter_spares_most_reads_for_absent_keys(void)
{
	unsigned asked = 0;

	write_table(MLS_RECORD_SIZE, 113 * 96, true, 4);
	g_leaves_read = 0;
	while (asked < 5000) {
		uint32_t i = rig_below(g_count);

		if (g_keys[i] + 1 < g_keys[i + 1]) {
			CHECK_EQ(get(g_keys[i] + 1), -ENOENT);
			asked++;
		}
	}
	CHECK(g_leaves_read < asked / 20);
	drop_table();
}

static void
check_lost(uint32_t lost, uint32_t lost_end)
{
	mls_cache_drop(&g_cache, g_table->slots, mls_log_blocks(g_table->log));
	for (uint32_t i = 0; i < g_count; i += 1 + i % 7) {
		CHECK_EQ(get(g_keys[i]), i >= lost && i < lost_end ? -EBADMSG : (int64_t)i);
	}
	check_stream(0, g_count, lost, lost_end);
	check_stream(lost + 3, g_count, lost, lost_end);
}

static void
one_bad_block_costs_one_leaf_at_most(void)
{
	const uint32_t group = MLS_FILTERED_GROUP_LEAVES;

	write_table(MLS_RECORD_SIZE, 113 * 70, true, 8);
	rig_spoil(rig_log_address(g_table->log, 0, 2 * group + 2, 0));
	check_lost(0, 0);
	rig_spoil(rig_log_address(g_table->log, 0, 2 * group + 1, 0));
	check_lost(113 * (2 * group - 1), 113 * 2 * group);
	rig_spoil(rig_log_address(g_table->log, 0, 2 * group + 3, 0));
	check_lost(113 * group, 113 * 2 * group);
	drop_table();
}

static void
a_meta_that_cannot_be_is_refused(void)
{
	/* Offset, size and value: first, end, records, filtered, clip, and the groups' keys. */
	static const uint64_t changes[][3] = {
		{0, 8, MLS_KEY_LIMIT},
		{0, 8, 1},
		{8, 8, MLS_KEY_LIMIT + 1},
		{16, 4, 0},
		{16, 4, 113 * 39},
		{16, 4, UINT32_MAX},
		{28, 1, 0},
		{29, 3, 3},
		{40, 8, 0},
		{40, 8, MLS_KEY_LIMIT},
	};

	write_table(MLS_RECORD_SIZE, 113 * 40, true, 3);
	for (unsigned i = 0; i < MLS_COUNT_OF(changes); i++) {
		uint8_t *field = g_table->log->meta + changes[i][0];
		uint64_t sound = mls_load(field, changes[i][1]);
		struct mls_table *table;

		mls_store(field, changes[i][1], changes[i][2]);
		CHECK_EQ(mls_table_open(g_table->log, MLS_RECORD_SIZE, &table), -EBADMSG);
		mls_store(field, changes[i][1], sound);
	}
	drop_table();
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(every_key_is_found_and_no_other),
		TEST(a_filter_spares_most_reads_for_absent_keys),
		TEST(one_bad_block_costs_one_leaf_at_most),
		TEST(a_meta_that_cannot_be_is_refused),
	};

	return rig_run_in_fiber("table", tests, MLS_COUNT_OF(tests));
}
