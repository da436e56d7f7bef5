/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Shortages and failures at moments that the simulator's workloads do not hit. Each test sets the
 * moment up from inside, in a fiber of the volume.
 */

#include "unit/base/rig.h"
#include "l3_block/io/write.h"
#include "l3_block/parts.h"
#include "volume/volume.h"

#define HOARD_BUCKET 100u
#define MOST_HOARDED 64u
#define WANTED_BYTES (2 * (uint64_t)MLS_BLOCK_SIZE)

static struct sim_volume g_v;
static struct mls_log *g_hoard[MOST_HOARDED];
static unsigned g_hoarded;
static uint8_t g_data[MLS_BATCH_BLOCKS * MLS_BLOCK_SIZE];

static void
start(enum mls_sync_mode mode, uint32_t memtable_entries)
{
	sim_volume_init(&g_v, sim_next(&g_rig.rng), 2 * (uint64_t)SIM_TINY_BLOCKS, NULL);
	g_v.params.sync_mode = mode;
	g_v.params.no_cleaner = true;
	g_v.tuning.memtable_entries = memtable_entries;
	g_v.tuning.key_blocks = 0;
	CHECK_OK(sim_volume_format(&g_v));
}

static void
begin(mls_call_fn *run)
{
	mls_admin_call(&g_v.volume->admin, sim_volume_call(&g_v), run, (struct mls_call_args){0});
}

static int
call(mls_call_fn *run)
{
	begin(run);
	return sim_volume_wait(&g_v);
}

static int
write_blocks(uint64_t first, uint64_t count, int byte)
{
	memset(g_data, byte, mls_bytes(count));
	return sim_volume_write(&g_v, mls_bytes(first), g_data, mls_bytes(count));
}

static uint64_t
last_commit(void)
{
	return sim_volume_stats(&g_v).commit_sync_id;
}

/* Takes the whole reserve, as the references of a scan might. */
static int
hoard(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	for (uint64_t blocks = admin->state->store->chunks.free_blocks; blocks > 0;) {
		CHECK(g_hoarded < MOST_HOARDED);
		if (mls_store_create(admin->state->store, HOARD_BUCKET, 1, mls_bytes(blocks), 0,
				     &g_hoard[g_hoarded]) == 0) {
			g_hoarded++;
		} else {
			blocks /= 2;
		}
	}
	return 0;
}

static void
let_go(void)
{
	while (g_hoarded > 0) {
		mls_log_put(g_hoard[--g_hoarded]);
	}
}

/* Leaves the whole reserve to deleted logs that the last commit names. */
static int
pin(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	hoard(admin, args, error);
	for (unsigned i = 0; i < g_hoarded; i++) {
		CHECK_OK(mls_store_replace(admin->state->store, NULL, g_hoard[i]));
	}
	CHECK_OK(mls_blocks_commit(admin->state->blocks, NULL));
	for (unsigned i = 0; i < g_hoarded; i++) {
		CHECK_OK(mls_store_replace(admin->state->store, g_hoard[i], NULL));
	}
	let_go();
	return 0;
}

static int
want_log(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_log *log = NULL;
	int rc = mls_index_await_log(&admin->state->blocks->common.index, HOARD_BUCKET, 1,
				     WANTED_BYTES, 0, &log);

	mls_log_put(log);
	return rc;
}

static void
room_that_the_last_commit_pins_is_freed_by_one_more(void)
{
	uint64_t before;

	start(MLS_SYNC_ORDERED, 64);
	CHECK_OK(call(pin));
	before = last_commit();
	CHECK_OK(call(want_log));
	CHECK_EQ(last_commit(), before + 1);
	CHECK_OK(sim_volume_check(&g_v));
	sim_volume_fini(&g_v);
}

static void
in_atomic_mode_room_waits_for_the_hosts_flush(void)
{
	uint64_t before;

	start(MLS_SYNC_ATOMIC, 64);
	CHECK_OK(call(pin));
	CHECK_OK(write_blocks(0, 1, 1));
	sim_run_for(&g_v.executor, 100 * SIM_MS);
	before = last_commit();
	begin(want_log);
	sim_run_for(&g_v.executor, 3 * SIM_SECOND);
	CHECK(!g_v.waiter.done && last_commit() == before);

	/* A commit under way is waited for, however many tries would fit into it. */
	sim_device_add_fault(&g_v.device, (struct sim_fault){SIM_FAULT_DELAY,
							     SIM_OP(MLS_DEVICE_FLUSH), .times = 2});
	CHECK_OK(sim_volume_flush(&g_v));
	CHECK_OK(sim_volume_wait(&g_v));
	CHECK_EQ(last_commit(), before + 1);
	sim_volume_fini(&g_v);
}

static void
room_that_a_reader_holds_is_awaited_but_not_for_ever(void)
{
	uint64_t before;

	start(MLS_SYNC_ORDERED, 64);
	CHECK_OK(call(hoard));
	before = last_commit();
	CHECK_EQ(call(want_log), -ENOSPC);

	begin(want_log);
	sim_run_for(&g_v.executor, 3 * SIM_SECOND);
	CHECK(!g_v.waiter.done);
	let_go();
	CHECK_OK(sim_volume_wait(&g_v));
	CHECK_EQ(last_commit(), before);
	sim_volume_fini(&g_v);
}

static void
the_wait_for_room_ends_when_the_volume_fails(void)
{
	start(MLS_SYNC_ORDERED, 64);
	CHECK_OK(call(pin));
	sim_device_add_fault(&g_v.device, (struct sim_fault){SIM_FAULT_FAIL,
							     SIM_OP(MLS_DEVICE_FLUSH), .times = 1});
	CHECK_EQ(call(want_log), -EROFS);
	sim_volume_fini(&g_v);
}

static int
stall_maintenance(struct mls_admin *admin, const struct mls_call_args *args,
		  struct mls_error *error)
{
	struct mls_blocks *blocks = admin->state->blocks;

	mls_mutex_lock(&blocks->maintenance.lock);
	while (!blocks->space.starved) {
		mls_fiber_sleep(MLS_MS);
	}
	/* Until the commit that the writes asked for is over, and nothing else promises space. */
	mls_fiber_sleep(3 * MLS_SECOND);
	mls_mutex_unlock(&blocks->maintenance.lock);
	return 0;
}

static int (*g_report)(void *arg, const uint64_t *block_refs, size_t count);
static unsigned g_starved_reports;

/* The placer looks again just as the dead blocks have left the index, and are not yet free. */
static int
report_slowly(void *arg, const uint64_t *block_refs, size_t count)
{
	struct mls_blocks *blocks = g_v.volume->state.blocks;

	g_starved_reports += blocks->space.starved;
	mls_signal_progress(&blocks->common);
	mls_fiber_sleep(MLS_MS);
	return g_report(arg, block_refs, count);
}

static int
checkpoint(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	mls_blocks_request(admin->state->blocks, (struct mls_work){.kind = MLS_WORK_CHECKPOINT});
	return mls_blocks_request(admin->state->blocks,
				  (struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
}

static void
a_starved_write_waits_for_blocks_that_are_being_reported(void)
{
	struct mls_blocks *blocks;

	start(MLS_SYNC_ORDERED, 1024);
	blocks = g_v.volume->state.blocks;
	for (uint64_t block = 0; block < blocks->common.size; block++) {
		CHECK_OK(write_blocks(block, 1, 1));
	}
	CHECK_OK(call(checkpoint));
	CHECK_OK(sim_volume_flush(&g_v));
	g_report = blocks->common.index.params.client.report;
	blocks->common.index.params.client.report = report_slowly;

	begin(stall_maintenance);
	while (!g_v.waiter.done) {
		CHECK_OK(write_blocks(0, 8, 2));
	}
	CHECK(g_starved_reports > 0);
	sim_volume_fini(&g_v);
}

static struct sim_waiter g_written;

static void
forced_write_done(struct mls_io *io, int status)
{
	sim_wake(&g_written, status);
}

/*
 * A write with a condition needs the index. So it can fail after the base has taken it, with the
 * volume still writable.
 */
static void
a_forced_write_that_fails_while_being_indexed_commits_nothing(void)
{
	struct iovec iov = {g_data, MLS_BLOCK_SIZE};
	struct mls_io io = {
		.type = MLS_IO_WRITE, .length = MLS_BLOCK_SIZE, .done = forced_write_done};
	struct mls_record expected = {0};
	uint64_t before;

	start(MLS_SYNC_ATOMIC, 64);
	CHECK_OK(write_blocks(0, 8, 1));
	CHECK_OK(sim_volume_flush(&g_v));
	CHECK_OK(call(checkpoint));
	CHECK_OK(sim_volume_flush(&g_v));
	CHECK_OK(sim_volume_close(&g_v));
	CHECK_OK(sim_volume_open(&g_v));
	before = last_commit();
	CHECK_OK(write_blocks(100, 1, 2));
	sim_run_for(&g_v.executor, 100 * SIM_MS);

	sim_device_add_fault(
		&g_v.device,
		(struct sim_fault){SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_READ), .times = SIM_FOREVER});
	mls_change_start(
		mls_request_init(sim_volume_channel(&g_v, 0), &io, (struct mls_cursor){&iov, 0}),
		&expected, true);
	CHECK_EQ(sim_wait(&g_v.executor, &g_written, "a forced write"), -EIO);
	sim_device_clear_faults(&g_v.device);
	CHECK_EQ(sim_volume_stats(&g_v).state, MLS_STATE_ONLINE);
	CHECK_EQ(last_commit(), before);

	sim_volume_crash(&g_v, SIM_LOSE_NONE);
	CHECK_OK(sim_volume_open(&g_v));
	CHECK_OK(sim_volume_read(&g_v, mls_bytes(100), g_data, MLS_BLOCK_SIZE));
	CHECK(mls_is_zero(g_data, MLS_BLOCK_SIZE));
	sim_volume_fini(&g_v);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(room_that_the_last_commit_pins_is_freed_by_one_more),
		TEST(in_atomic_mode_room_waits_for_the_hosts_flush),
		TEST(room_that_a_reader_holds_is_awaited_but_not_for_ever),
		TEST(the_wait_for_room_ends_when_the_volume_fails),
		TEST(a_starved_write_waits_for_blocks_that_are_being_reported),
		TEST(a_forced_write_that_fails_while_being_indexed_commits_nothing),
	};

	return rig_run("shortage", tests, MLS_COUNT_OF(tests));
}
