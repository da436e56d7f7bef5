/* SPDX-License-Identifier: BSD-3-Clause */

/* One log: the shape of its Merkle tree, and what damage to it costs. */

#include "unit/base/rig.h"

static struct mls_store g_store;
static struct mls_log *g_log;
static uint8_t *g_bytes;

/* Appends in pieces of any size, into chunks that do not all lie together. */
static void
write_log(unsigned fanout, unsigned copies, size_t len)
{
	struct mls_appender *appender = mls_appender_create(&g_rig.disk, MLS_CAUSE_TABLE);
	uint64_t written = g_rig.device.request_blocks[MLS_DEVICE_WRITE];

	rig_store_init(&g_store, fanout, 2000);
	for (uint64_t at = 2; at < 100; at += 2 * at) {
		struct mls_extent gap = {.start = RIG_CHUNKS_START + at, .blocks = 2};

		CHECK(mls_chunks_claim(&g_store.chunks, &gap));
	}
	g_bytes = sim_alloc(len);
	sim_fill(&g_rig.rng, g_bytes, len);
	CHECK_OK(mls_store_create(&g_store, 1, copies, len, 0, &g_log));
	mls_appender_start(appender, g_log);
	while (g_log->length < len) {
		size_t piece = mls_min(len - g_log->length, rig_below(5) * (2047 + rig_below(2)));

		CHECK_OK(mls_append(appender, g_bytes + g_log->length, piece));
	}
	CHECK_EQ(mls_append(appender, g_bytes, mls_bytes(3)), -ENOSPC);
	CHECK_EQ(g_log->length, len);
	CHECK_OK(mls_appender_drain(appender));
	mls_appender_destroy(appender);
	CHECK_EQ(g_rig.device.request_blocks[MLS_DEVICE_WRITE] - written,
		 mls_log_span(fanout, copies, len / MLS_BLOCK_SIZE));
}

static void
drop_log(void)
{
	mls_log_put(g_log);
	mls_store_destroy(&g_store);
	free(g_bytes);
}

/* With a new reader and no cache. Blocks in [first, end) must fail, and the rest be right. */
static void
check_lost(uint64_t first, uint64_t end, int status)
{
	struct mls_reader *reader = mls_reader_create(&g_rig.disk, NULL, MLS_READ_AHEAD);
	uint8_t block[MLS_BLOCK_SIZE];

	for (uint64_t i = 0; i < mls_log_blocks(g_log); i++) {
		bool lost = i >= first && i < end;

		CHECK_EQ(mls_read(reader, g_log, mls_bytes(i), sizeof(block), block),
			 lost ? status : 0);
		CHECK(lost || memcmp(block, g_bytes + mls_bytes(i), sizeof(block)) == 0);
	}
	mls_reader_destroy(reader);
}

static unsigned
count_bad_copies(void)
{
	struct mls_reader *reader = mls_reader_create(&g_rig.disk, NULL, MLS_READ_AHEAD);
	unsigned bad = 0;

	for (uint64_t i = 0; i < mls_log_blocks(g_log); i++) {
		bad += mls_reader_verify(reader, g_log, i);
	}
	mls_reader_destroy(reader);
	return bad;
}

static void
blocks_and_nodes_follow_each_other_with_no_gap(void)
{
	for (unsigned shape = 0; shape < 2 * (MLS_MAX_FANOUT - 2); shape++) {
		struct mls_extent extent = {.blocks = 20000};
		struct mls_log *log =
			mls_log_new(3 + shape / 2, 1 + shape % 2,
				    &(struct mls_extents){.list = &extent, .count = 1}, 0);
		uint64_t position = 0;
		uint64_t nodes = 0;

		for (uint64_t block = 0; block < log->capacity; block++) {
			unsigned level = 1;

			CHECK_EQ(mls_log_position(log, 0, block), position);
			position += log->copies;
			for (uint64_t n = block + 1; n % log->fanout == 0; level++, position += 2) {
				n /= log->fanout;
				CHECK_EQ(mls_log_position(log, level, n - 1), position);
				CHECK_EQ(mls_log_node_slot(log, level, n - 1) - log->node_slots,
					 nodes++);
				CHECK(level < log->levels);
			}
		}
		CHECK_EQ(mls_log_node_count(log), nodes);
		CHECK(position <= extent.blocks);
		CHECK(mls_log_span(log->fanout, log->copies, log->capacity + 1) > extent.blocks);
		mls_log_free(log);
	}
	CHECK(mls_log_levels(MLS_MIN_FANOUT, MLS_MAX_LOG_BLOCKS) < MLS_MAX_LOG_LEVELS);
}

static void
every_shape_reads_back(void)
{
	static const unsigned shapes[][2] = {{3, 3},  {3, 9},  {3, 27},	 {3, 81},  {3, 243},
					     {4, 64}, {7, 49}, {85, 85}, {85, 170}};
	static uint8_t found[3 * MLS_BLOCK_SIZE];

	for (unsigned i = 0; i < 3 * MLS_COUNT_OF(shapes); i++) {
		size_t len = mls_bytes(shapes[i / 3][1] + i % 3) - 1 + i % 3 % 2;
		struct mls_reader *reader;

		write_log(shapes[i / 3][0], 1 + i % 2, len);
		check_lost(0, 0, 0);
		CHECK_EQ(count_bad_copies(), 0);
		reader = mls_reader_create(&g_rig.disk, &g_store.nodes, i % 8);
		for (unsigned j = 0; j < 100; j++) {
			size_t offset = j == 0 ? len - 1 : rig_below(len);
			size_t piece = mls_min(len - offset, 1 + rig_below(sizeof(found)));

			CHECK_OK(mls_read(reader, g_log, offset, piece, found));
			CHECK_SAME(found, g_bytes + offset, piece);
		}
		mls_reader_destroy(reader);
		drop_log();
	}
}

static void
damage_costs_only_what_lies_under_it(void)
{
	for (unsigned copies = 1; copies <= 2; copies++) {
		write_log(3, copies, mls_bytes(31));
		for (unsigned level = 0, under = 1; level < 4; level++, under *= 3) {
			struct sim_image sound = sim_image_clone(&g_rig.device.image);
			unsigned first = rig_below(2);
			uint64_t index = rig_below(31 / under);

			if (level > 0 || copies == 2) {
				rig_spoil(rig_log_address(g_log, level, index, first));
				check_lost(0, 0, 0);
				CHECK_EQ(count_bad_copies(), 1);
				rig_spoil(rig_log_address(g_log, level, index, !first));
			} else {
				rig_spoil(rig_log_address(g_log, level, index, 0));
			}
			check_lost(index * under, (index + 1) * under, -EBADMSG);
			sim_device_load(&g_rig.device, &sound);
			sim_image_free(&sound);
		}
		drop_log();
	}
}

static void
a_block_is_good_in_its_own_place_only(void)
{
	uint8_t block[MLS_BLOCK_SIZE];

	write_log(3, 1, mls_bytes(10));
	sim_image_read(&g_rig.device.image, rig_log_address(g_log, 0, 3, 0), block);
	CHECK(!memmem(block, sizeof(block), g_bytes + mls_bytes(3), 16));
	sim_device_poke(&g_rig.device, rig_log_address(g_log, 0, 4, 0), block);
	check_lost(4, 5, -EBADMSG);
	drop_log();
}

/* Compaction poisons what is lost, so a base that is only away must not look like damage. */
static void
a_passing_fault_is_not_taken_for_damage(void)
{
	write_log(3, 1, mls_bytes(10));
	sim_device_add_fault(
		&g_rig.device,
		(struct sim_fault){.kind = SIM_FAULT_GARBLE, .ops = SIM_ANY_OP, .times = 3});
	check_lost(0, 0, 0);
	rig_fail_requests(MLS_DEVICE_READ, rig_log_address(g_log, 0, 5, 0), 1);
	check_lost(5, 6, -EBADMSG);
	rig_fail_requests(MLS_DEVICE_READ, 0, 0);
	check_lost(0, 10, -EIO);
	drop_log();
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(blocks_and_nodes_follow_each_other_with_no_gap),
		TEST(every_shape_reads_back),
		TEST(damage_costs_only_what_lies_under_it),
		TEST(a_block_is_good_in_its_own_place_only),
		TEST(a_passing_fault_is_not_taken_for_damage),
	};

	return rig_run_in_fiber("log", tests, MLS_COUNT_OF(tests));
}
