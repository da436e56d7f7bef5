/* SPDX-License-Identifier: BSD-3-Clause */

/* One log with parity: what can be rebuilt, and what a move keeps. */

#include "l1_logstore/move.h"
#include "unit/base/rig.h"

#define CHUNKS 600u
#define FIXED MLS_FIRST_FIXED_BUCKET
#define GROWING 1u

static struct mls_store g_store;
static struct mls_log *g_log;
static struct mls_appender *g_appender;
static uint8_t *g_bytes;

/* The chunks that are free lie in runs of every short length. */
static void
start(uint32_t bucket, unsigned fanout, uint64_t blocks)
{
	rig_store_init(&g_store, fanout, CHUNKS);
	mls_store_set_policy(&g_store, MLS_PARITY_ALL, 2);
	for (uint64_t chunk = 0; chunk < CHUNKS; chunk += 2 + rig_below(12)) {
		struct mls_extent gap = {.start = RIG_CHUNKS_START + 2 * chunk, .blocks = 2};

		CHECK(mls_chunks_claim(&g_store.chunks, &gap));
	}
	g_bytes = sim_alloc(mls_bytes(blocks));
	sim_fill(&g_rig.rng, g_bytes, mls_bytes(blocks));
	CHECK_OK(mls_store_create(&g_store, bucket, 1, mls_bytes(blocks), 0, &g_log));
	g_appender = mls_appender_create(&g_rig.disk, MLS_CAUSE_WAL);
	mls_appender_start(g_appender, g_log);
	if (bucket == FIXED) {
		CHECK_OK(mls_append(g_appender, g_bytes, mls_bytes(blocks)));
		CHECK_OK(mls_appender_finish(g_appender));
		mls_store_trim(g_log);
	}
	CHECK_OK(mls_store_replace(&g_store, NULL, g_log));
}

static void
end(void)
{
	mls_appender_destroy(g_appender);
	mls_log_put(g_log);
	mls_store_destroy(&g_store);
	free(g_bytes);
}

/* Returns the blocks that it wrote. */
static uint64_t
append_and_commit(uint64_t blocks)
{
	const uint64_t before = g_rig.device.request_blocks[MLS_DEVICE_WRITE];

	CHECK_OK(mls_append(g_appender, g_bytes + g_log->length, mls_bytes(blocks)));
	mls_store_appended(g_log);
	CHECK_OK(mls_appender_sync(g_appender, &g_store));
	mls_store_cut(&g_store);
	mls_store_durable(&g_store);
	return g_rig.device.request_blocks[MLS_DEVICE_WRITE] - before;
}

static unsigned
count_lost(void)
{
	struct mls_reader *reader = mls_reader_create(&g_rig.disk, NULL, MLS_READ_AHEAD);
	uint8_t block[MLS_BLOCK_SIZE];
	unsigned lost = 0;

	for (uint64_t i = 0; i < mls_log_blocks(g_log); i++) {
		int rc = mls_read(reader, g_log, mls_bytes(i), sizeof(block), block);

		CHECK(rc == -EBADMSG ||
		      (rc == 0 && !memcmp(block, g_bytes + mls_bytes(i), sizeof(block))));
		lost += rc != 0;
	}
	mls_reader_destroy(reader);
	return lost;
}

static unsigned
count_bad(void)
{
	struct mls_reader *reader = mls_reader_create(&g_rig.disk, NULL, MLS_READ_AHEAD);
	unsigned bad = 0;

	for (uint64_t i = 0; i < mls_log_blocks(g_log); i++) {
		bad += mls_reader_verify(reader, g_log, i);
	}
	mls_reader_destroy(reader);
	return bad;
}

static uint64_t
address_of(uint64_t position)
{
	uint64_t run = 1;

	return mls_log_address(g_log, position, &run);
}

/* 64 KiB that start inside a block touch 17. */
static void
check_window(uint64_t first)
{
	struct sim_image sound = sim_image_clone(&g_rig.device.image);

	for (uint64_t block = first; block < first + 17; block++) {
		rig_spoil(block);
	}
	CHECK_EQ(count_lost(), 0);
	sim_device_load(&g_rig.device, &sound);
	sim_image_free(&sound);
}

static int
move(void)
{
	return mls_log_move(g_log, &(struct mls_log_io){&g_rig.disk, MLS_CAUSE_TABLE, NULL}, 0);
}

static void
any_64_kib_of_a_table_is_rebuilt(void)
{
	static const uint64_t lengths[] = {1, 2, 16, 17, 18, 34, 35, 90};

	for (unsigned i = 0; i < 2 * MLS_COUNT_OF(lengths); i++) {
		start(FIXED, i % 2 ? 3 : MLS_MAX_FANOUT, lengths[i / 2]);
		CHECK(g_log->parity.ring.blocks <= mls_min(mls_log_end(g_log), 17) + 1);
		for (uint64_t position = 0; position < mls_log_end(g_log); position++) {
			check_window(address_of(position));
		}
		end();
	}
}

static void
a_commit_writes_parity_for_the_columns_that_grew(void)
{
	start(GROWING, MLS_MAX_FANOUT, 300);
	CHECK_EQ(append_and_commit(0), 0);
	CHECK_EQ(append_and_commit(1), 2);
	CHECK_EQ(append_and_commit(40), 40 + 17);
	while (mls_log_blocks(g_log) < 270) {
		append_and_commit(rig_below(25));
		check_window(address_of(mls_log_end(g_log) - 1 - rig_below(40)));
		CHECK_EQ(count_bad(), 0);
	}
	end();
}

static void
two_bad_blocks_of_a_column_are_lost_and_never_wrong(void)
{
	uint64_t start_before;

	start(FIXED, MLS_MAX_FANOUT, 60);
	start_before = address_of(0);
	rig_spoil(address_of(3));
	rig_spoil(address_of(3 + 17));
	rig_spoil(address_of(4));
	CHECK_EQ(count_lost(), 2);
	CHECK_EQ(move(), -EBADMSG);
	CHECK_EQ(address_of(0), start_before);
	CHECK_EQ(count_lost(), 2);
	end();
}

static void
bad_parity_is_found_and_replaced(void)
{
	for (unsigned grows = 0; grows < 2; grows++) {
		start(grows ? GROWING : FIXED, 5, 50);
		append_and_commit(grows ? 40 : 0);
		rig_spoil(mls_parity_address(&g_log->parity, 7));
		CHECK_EQ(count_bad(), 1);
		CHECK(!g_log->damaged);
		CHECK_OK(move());
		CHECK_EQ(count_bad(), 0);
		end();
	}
}

static void
a_rebuilt_block_asks_for_a_move_and_one_misread_does_not(void)
{
	start(FIXED, MLS_MAX_FANOUT, 30);
	sim_device_add_fault(
		&g_rig.device,
		(struct sim_fault){.kind = SIM_FAULT_GARBLE, .ops = SIM_ANY_OP, .times = 1});
	CHECK(count_lost() == 0 && !g_log->damaged);
	rig_fail_requests(MLS_DEVICE_READ, address_of(5), 1);
	CHECK(count_lost() == 0 && g_log->damaged && g_store.damaged);
	CHECK_OK(move());
	CHECK(count_bad() == 0 && !g_log->damaged && g_store.repaired_logs == 1);
	end();
}

static void
a_log_moves_away_from_a_refusal_and_frees_nothing_before_a_commit(void)
{
	uint64_t free_blocks;

	start(GROWING, 3, 100);
	append_and_commit(20);
	free_blocks = g_store.chunks.free_blocks;
	sim_device_refuse_writes(&g_rig.device, address_of(mls_log_end(g_log) + 5), 1);
	CHECK_OK(mls_append(g_appender, g_bytes + g_log->length, mls_bytes(50) + 1));
	CHECK(g_rig.device.faults_struck > 0);
	CHECK(g_store.chunks.free_blocks + g_log->extents.blocks <= free_blocks);
	append_and_commit(0);
	CHECK_EQ(g_store.chunks.free_blocks, free_blocks);
	CHECK_EQ(count_bad(), 0);
	check_window(address_of(30));
	end();
}

/* Whoever has the base can compute it, so it cannot tell them anything. */
static void
parity_is_the_xor_of_what_the_base_holds(void)
{
	uint8_t sum[MLS_BLOCK_SIZE], block[MLS_BLOCK_SIZE];

	start(FIXED, 3, 40);
	for (uint64_t column = 0; column < 17; column++) {
		sim_image_read(&g_rig.device.image, mls_parity_address(&g_log->parity, column),
			       sum);
		for (uint64_t position = column; position < mls_log_end(g_log); position += 17) {
			sim_image_read(&g_rig.device.image, address_of(position), block);
			for (size_t at = 0; at < sizeof(sum); at++) {
				sum[at] ^= block[at];
			}
		}
		CHECK(mls_is_zero(sum, sizeof(sum)));
	}
	end();
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(any_64_kib_of_a_table_is_rebuilt),
		TEST(a_commit_writes_parity_for_the_columns_that_grew),
		TEST(two_bad_blocks_of_a_column_are_lost_and_never_wrong),
		TEST(bad_parity_is_found_and_replaced),
		TEST(a_rebuilt_block_asks_for_a_move_and_one_misread_does_not),
		TEST(a_log_moves_away_from_a_refusal_and_frees_nothing_before_a_commit),
		TEST(parity_is_the_xor_of_what_the_base_holds),
	};

	return rig_run_in_fiber("parity", tests, MLS_COUNT_OF(tests));
}
