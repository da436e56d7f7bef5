/* SPDX-License-Identifier: BSD-3-Clause */

/* Opens and rekeys each add a data key. However they come, the ids must not run out. */

#include "l3_block/io/request.h"
#include "unit/base/rig.h"

#define LIMIT 8u
/* So many that a rekey at 1 MiB/s outlasts all the calls of a test. */
#define FILLED 800u

static struct sim_volume g_v;
static uint8_t g_block[MLS_BLOCK_SIZE];

static void
write_block(uint32_t number)
{
	mls_store(g_block, 4, number + 1);
	CHECK_OK(sim_volume_write(&g_v, mls_bytes(number), g_block, sizeof(g_block)));
}

static void
start(void)
{
	sim_volume_init(&g_v, sim_next(&g_rig.rng), 2 * (uint64_t)SIM_TINY_BLOCKS, NULL);
	g_v.tuning.data_keys = LIMIT;
	g_v.tuning.key_blocks = 0;
	CHECK_OK(sim_volume_format(&g_v));
	for (uint32_t i = 0; i < FILLED; i++) {
		write_block(i);
	}
}

static void
finish(uint32_t blocks)
{
	for (uint32_t i = 0; i < blocks; i++) {
		CHECK_OK(sim_volume_read(&g_v, mls_bytes(i), g_block, sizeof(g_block)));
		CHECK_EQ(mls_load(g_block, 4), i + 1);
	}
	CHECK_OK(sim_volume_check(&g_v));
	sim_volume_fini(&g_v);
}

static void
write_and_reopen(uint32_t number)
{
	write_block(number);
	CHECK_OK(sim_volume_flush(&g_v));
	sim_volume_crash(&g_v, SIM_LOSE_ALL);
	CHECK_OK(sim_volume_open(&g_v));
}

static int
rekey_slowly(void)
{
	mls_volume_rekey(g_v.volume, &g_v.key, 1, 1, sim_volume_call(&g_v));
	return sim_volume_wait(&g_v);
}

static void
rekeys_that_never_finish_leave_ids_for_an_open(void)
{
	uint32_t blocks = FILLED;
	int rc;

	start();
	while ((rc = rekey_slowly()) == 0) {
		CHECK(blocks < FILLED + 2 * LIMIT);
		write_block(blocks++);
	}
	CHECK(rc == -EBUSY && strstr(g_v.error.message, "too many data keys"));
	write_and_reopen(blocks++);
	CHECK(sim_volume_stats(&g_v).rekey_remaining_bytes > 0);
	sim_run_for(&g_v.executor, 60 * MLS_SECOND);
	CHECK_OK(rekey_slowly());
	finish(blocks);
}

static void
an_open_just_past_the_limit_leaves_the_work_to_the_background(void)
{
	start();
	for (uint32_t i = 0; i < LIMIT; i++) {
		write_and_reopen(FILLED + i);
	}
	CHECK_EQ(sim_volume_stats(&g_v).keys_data_keys, LIMIT + 1);
	sim_run_for(&g_v.executor, 60 * MLS_SECOND);
	CHECK(sim_volume_stats(&g_v).keys_data_keys < LIMIT);
	finish(FILLED + LIMIT);
}

static void
opens_too_short_for_the_background_do_the_work_themselves(void)
{
	uint32_t blocks = FILLED;

	start();
	CHECK_OK(rekey_slowly());
	while (blocks < FILLED + 4 * LIMIT) {
		write_and_reopen(blocks++);
		CHECK(sim_volume_stats(&g_v).keys_data_keys <= LIMIT + LIMIT / 2);
	}
	finish(blocks);
}

static void
an_idle_channel_keeps_no_key_schedule(void)
{
	const struct mls_cipher *cipher;

	start();
	cipher = &sim_volume_channel(&g_v, 0)->cipher;
	write_block(0);
	CHECK(!mls_is_zero(cipher->expanded, sizeof(cipher->expanded)));
	sim_run_for(&g_v.executor, 2 * SIM_SECOND);
	CHECK(mls_is_zero(cipher->expanded, sizeof(cipher->expanded)));
	finish(FILLED);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(an_idle_channel_keeps_no_key_schedule),
		TEST(rekeys_that_never_finish_leave_ids_for_an_open),
		TEST(an_open_just_past_the_limit_leaves_the_work_to_the_background),
		TEST(opens_too_short_for_the_background_do_the_work_themselves),
	};

	return rig_run("data keys", tests, SIM_COUNT(tests));
}
