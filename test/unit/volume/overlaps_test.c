/* SPDX-License-Identifier: BSD-3-Clause */

/* Rare events that fall together: each test is one that random workloads are unlikely to make. */

#include "support/volume.h"

#include <CUnit/Basic.h>
#include <errno.h>
#include <string.h>

#include "l3_block/parts.h"
#include "volume/volume.h"

#define GROWN_BLOCKS (16 * (uint64_t)SIM_TINY_BLOCKS)
#define ALL_BLOCKS UINT64_MAX

static struct sim_volume g_one, g_other;

static uint64_t
blocks_of(struct sim_volume *v, uint64_t wanted)
{
	return SIM_MIN(wanted, sim_volume_size(v) / MLS_BLOCK_SIZE);
}

static void
fill(struct sim_volume *v, uint64_t blocks, int byte)
{
	uint8_t data[MLS_BLOCK_SIZE];

	memset(data, byte, sizeof(data));
	for (uint64_t i = 0; i < blocks_of(v, blocks); i++) {
		CU_ASSERT_EQUAL_FATAL(sim_volume_write(v, mls_bytes(i), data, sizeof(data)), 0);
	}
}

static bool
holds(struct sim_volume *v, uint64_t blocks, int byte)
{
	uint8_t data[MLS_BLOCK_SIZE];

	for (uint64_t i = 0; i < blocks_of(v, blocks); i++) {
		if (sim_volume_read(v, mls_bytes(i), data, sizeof(data)) != 0 || data[0] != byte) {
			return false;
		}
	}
	return true;
}

static void
start(struct sim_volume *v, uint64_t blocks, int byte)
{
	sim_volume_init(v, 1, SIM_TINY_BLOCKS, NULL);
	CU_ASSERT_EQUAL_FATAL(sim_volume_format(v), 0);
	fill(v, blocks, byte);
	CU_ASSERT_EQUAL_FATAL(sim_volume_flush(v), 0);
}

static void
reopen(struct sim_volume *v)
{
	CU_ASSERT_EQUAL(sim_volume_close(v), 0);
	CU_ASSERT_EQUAL_FATAL(sim_volume_open(v), 0);
}

static void
grow_and_move_journal(struct sim_volume *v)
{
	v->device.blocks = GROWN_BLOCKS;
	mls_volume_grow(v->volume, sim_volume_call(v));
	CU_ASSERT_EQUAL_FATAL(sim_volume_wait(v), 0);
	CU_ASSERT_FATAL(v->volume->state.header.geometry.retired_journal.area_blocks > 0);
}

static void
start_rekey(struct sim_volume *v, uint32_t rate_mib)
{
	mls_volume_rekey(v->volume, &v->key, 1, rate_mib, sim_volume_call(v));
	CU_ASSERT_EQUAL_FATAL(sim_volume_wait(v), 0);
}

/* Damages the first leaf of one of a family's tables on the bottom level, and its parity. */
static void
reopen_with_lost_leaf(struct sim_volume *v, enum mls_family family)
{
	struct mls_log *log;
	uint64_t leaf, parity;

	sim_run_for(&v->executor, 3 * SIM_SECOND);
	log = mls_store_next(&v->volume->store, mls_table_bucket(family, 0), 0);
	SIM_REQUIRE(log, "the family has no table");
	leaf = log->extents.list[0].start;
	parity = mls_parity_address(&log->parity, 0);
	sim_volume_close(v);
	sim_device_flip_bit(&v->device, parity, 1);
	sim_device_flip_bit(&v->device, leaf, 0);
	CU_ASSERT_EQUAL_FATAL(sim_volume_open(v), 0);
}

static void
a_restored_backup_that_grows_again_ignores_the_abandoned_journal(void)
{
	struct sim_volume *v = &g_one;
	struct sim_image backup;
	uint8_t block[MLS_BLOCK_SIZE];

	start(v, 100, 1);
	backup = sim_image_clone(&v->device.image);
	grow_and_move_journal(v);
	for (int round = 0; round < 20; round++) {
		fill(v, 100, 2);
		reopen(v);
	}
	sim_volume_close(v);
	for (uint64_t i = 0; i < SIM_TINY_BLOCKS; i++) {
		sim_image_read(&backup, i, block);
		sim_device_poke(&v->device, i, block);
	}
	sim_image_free(&backup);

	CU_ASSERT_EQUAL_FATAL(sim_volume_open(v), 0);
	grow_and_move_journal(v);
	reopen(v);
	CU_ASSERT(holds(v, 100, 1));
	sim_volume_fini(v);
}

static void
growth_during_a_rekey_leaves_nothing_in_the_old_journal(void)
{
	struct sim_volume *v = &g_one;
	const struct mls_journal_layout *old;
	uint8_t block[MLS_BLOCK_SIZE];
	uint64_t left = 0;

	start(v, ALL_BLOCKS, 1);
	start_rekey(v, 1);
	grow_and_move_journal(v);
	CU_ASSERT(sim_volume_stats(v).rekey_running);
	old = &v->volume->state.header.geometry.retired_journal;
	for (uint64_t i = 0; i < 4 * old->area_blocks; i++) {
		sim_image_read(&v->device.image, old->copy[i % 2] + i / 2, block);
		left += !mls_is_zero(block, sizeof(block));
	}
	CU_ASSERT_EQUAL(left, 0);
	sim_volume_fini(v);
}

/* At the second volume's first write, the first is made under the same anchor. */
static void
format_meanwhile(void *anchor, const struct mls_device_request *request)
{
	if (request->op == MLS_DEVICE_WRITE && !g_one.volume) {
		g_one.params.anchor = anchor;
		g_one.params.format = MLS_FORMAT_IF_BLANK;
		SIM_REQUIRE(sim_volume_open(&g_one) == 0, "%s", g_one.error.message);
	}
}

static void
a_stalled_format_does_not_take_an_anchor_that_was_filled_meanwhile(void)
{
	struct sim_anchor anchor;

	sim_anchor_init(&anchor);
	sim_volume_init(&g_one, 1, SIM_TINY_BLOCKS, NULL);
	sim_volume_init(&g_other, 2, SIM_TINY_BLOCKS, NULL);
	g_other.params.anchor = &anchor.base;
	g_other.params.format = MLS_FORMAT_IF_BLANK;
	g_other.device.on_end = format_meanwhile;
	g_other.device.hook_arg = &anchor.base;

	CU_ASSERT_EQUAL(sim_volume_open(&g_other), -ESTALE);
	fill(&g_one, 1, 1);
	CU_ASSERT_EQUAL(sim_volume_flush(&g_one), 0);
	sim_volume_fini(&g_other);
	sim_volume_fini(&g_one);
}

static void
a_rebuild_that_a_crash_cut_short_still_keeps_the_last_commit(void)
{
	const struct mls_key extra = sim_key(1);
	const uint64_t blocks = 300;
	struct sim_volume *v = &g_one;

	start(v, blocks, 1);
	reopen_with_lost_leaf(v, MLS_FAMILY_WORDS);

	/* A change of keys is a commit, here between the old validity table and the new. */
	while (v->volume->state.blocks->common.index.trees[MLS_FAMILY_WORDS].version->tables > 0) {
		CU_ASSERT_FATAL(sim_step(&v->executor, SIM_FOREVER));
	}
	mls_volume_add_key(v->volume, &extra, sim_volume_call(v));
	CU_ASSERT_EQUAL_FATAL(sim_volume_wait(v), 0);
	sim_volume_crash(v, SIM_LOSE_ALL);

	/* Overwrites go on until the places of the dead blocks have had their turn. */
	CU_ASSERT_EQUAL_FATAL(sim_volume_open(v), 0);
	for (int round = 0; round < 4; round++) {
		fill(v, blocks / 2, 1);
	}
	CU_ASSERT_EQUAL(sim_volume_stats(v).index_rebuilds, 1);
	sim_volume_crash(v, SIM_LOSE_NONE);
	CU_ASSERT_EQUAL_FATAL(sim_volume_open(v), 0);
	CU_ASSERT(holds(v, blocks, 1));
	sim_volume_fini(v);
}

static int
refuse_room(void *arg, unsigned tries)
{
	g_one.volume->state.store->chunks.free_blocks = UINT64_C(1) << 32;
	return -ENOMEM;
}

static void
a_range_delete_outlasts_a_checkpoint_that_fails_to_begin(void)
{
	struct sim_volume *v = &g_one;
	struct mls_blocks *blocks;

	start(v, 300, 1);
	fill(v, 10, 2);
	sim_run_for(&v->executor, 3 * SIM_SECOND);
	blocks = v->volume->state.blocks;
	CU_ASSERT_FATAL(blocks->common.index.active->count > 0);
	/* The next log finds no room, once. */
	blocks->common.store->chunks.free_blocks = 0;
	blocks->common.index.params.client.make_room = refuse_room;

	CU_ASSERT_EQUAL(sim_volume_unmap(v, 0, sim_volume_size(v)), 0);
	CU_ASSERT(holds(v, ALL_BLOCKS, 0));
	CU_ASSERT_EQUAL(sim_volume_check(v), 0);
	sim_volume_fini(v);
}

static void
a_rekey_ends_once_a_lost_leaf_is_given_up(void)
{
	struct sim_volume *v = &g_one;

	start(v, ALL_BLOCKS, 1);
	reopen_with_lost_leaf(v, MLS_FAMILY_MAIN);

	start_rekey(v, 0);
	mls_volume_scrub_start(v->volume, 0);
	sim_run_for(&v->executor, 60 * SIM_SECOND);
	CU_ASSERT_EQUAL(sim_volume_stats(v).rekey_status, MLS_WORK_WAITING);
	mls_volume_accept_loss(v->volume, sim_volume_call(v));
	CU_ASSERT_EQUAL(sim_volume_wait(v), 0);
	sim_run_for(&v->executor, 60 * SIM_SECOND);
	CU_ASSERT(!sim_volume_stats(v).rekey_running);
	CU_ASSERT_EQUAL(sim_volume_check(v), 0);
	sim_volume_fini(v);
}

int
main(void)
{
	CU_initialize_registry();
	CU_pSuite suite = CU_add_suite("overlaps", NULL, NULL);

	CU_ADD_TEST(suite, growth_during_a_rekey_leaves_nothing_in_the_old_journal);
	CU_ADD_TEST(suite, a_stalled_format_does_not_take_an_anchor_that_was_filled_meanwhile);
	CU_ADD_TEST(suite, a_rebuild_that_a_crash_cut_short_still_keeps_the_last_commit);
	CU_ADD_TEST(suite, a_range_delete_outlasts_a_checkpoint_that_fails_to_begin);
	CU_ADD_TEST(suite, a_rekey_ends_once_a_lost_leaf_is_given_up);
	CU_ADD_TEST(suite, a_restored_backup_that_grows_again_ignores_the_abandoned_journal);
	CU_basic_set_mode(CU_BRM_VERBOSE);
	CU_basic_run_tests();

	unsigned failures = CU_get_number_of_failures();

	CU_cleanup_registry();
	return failures != 0;
}
