/* SPDX-License-Identifier: BSD-3-Clause */

/* Full, aged volumes: where writes go, and putting data back in order. */

#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define LONG_READ 32u
#define FOLLOW_NS (5 * SIM_SECOND)

static struct mls_stats
stats_of(const struct world *world)
{
	return sim_volume_stats(&world->v);
}

static void
overwrite(struct world *world, unsigned requests)
{
	workload_run(world, (struct mix){.requests = requests,
					 .depth = 32,
					 .reads = 2,
					 .writes = 20,
					 .max_blocks = 1});
}

/* Large enough for the cleaner's heads and reserve, and too quick ever to fall quiet under load. */
static struct setup
roomy_setup(struct sim_rng *rng, enum mls_placement placement)
{
	struct setup setup = setup_random(rng);

	setup.size = 2048;
	setup.block_size = MLS_BLOCK_SIZE;
	setup.spare_percent = sim_between(rng, 30, 40);
	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.tuning.memtable_entries = 1024;
	setup.tuning.table_leaves = 8;
	setup.tuning.cache_pages = 128;
	setup.latency_ns = 20 * SIM_US;
	setup.writer_lag_ns = setup.compactor_lag_ns = 0;
	setup.no_cleaner = setup.no_write_buffer = setup.verify_commits = false;
	setup.placement = placement;
	return setup;
}

static struct world *
start_aged(struct setup setup, struct sim_rng *rng)
{
	struct world *world = world_start(&setup, rng);

	workload_fill(world);
	overwrite(world, 2 * world_blocks(world));
	world_flush(world);
	return world;
}

static void
require_current(struct world *world)
{
	struct view view = view_all(world);

	view_require_current(world, &view);
	view_free(&view);
	world_check(world);
}

static void
finish(struct world *world)
{
	world->at_crash_point = NULL;
	require_current(world);
	world_flush(world);
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

void
scenario_place_gaps(struct sim_rng *rng)
{
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_GAPS), rng);
	struct mls_stats stats;

	world->v.device.limit.iops = 20000;
	overwrite(world, 3000);
	world->at_crash_point = recovery_at_random_points;
	overwrite(world, 150);
	stats = stats_of(world);
	SIM_REQUIRE(stats.placement_policy == MLS_PLACEMENT_GAPS && stats.space_gap_segments > 0 &&
			    stats.written_cleaner_bytes == 0,
		    "with `gaps`, the cleaner wrote %" PRIu64 " bytes under load",
		    stats.written_cleaner_bytes);
	finish(world);
}

static void
overwrite_and_flush(struct world *world)
{
	workload_run(world, (struct mix){.requests = 300,
					 .depth = 32,
					 .writes = 100,
					 .unmaps = 2,
					 .flushes = 1,
					 .max_blocks = 2});
}

static void
find_data_area(void *arg, enum mls_role role, uint64_t block, uint64_t count)
{
	struct sim_fault *fault = arg;

	if (role == MLS_ROLE_DATA) {
		fault->block = block;
		fault->count = count;
	}
}

static struct data_writes {
	struct sim_fault area;
	void (*next)(void *arg, const struct mls_device_request *request);
	uint64_t requests;
	uint64_t blocks;
} g_writes;

static void
count_write(void *arg, const struct mls_device_request *request)
{
	if (request->op == MLS_DEVICE_WRITE &&
	    request->block - g_writes.area.block < g_writes.area.count) {
		g_writes.requests++;
		g_writes.blocks += request->count;
	}
	g_writes.next(arg, request);
}

/* Of hosts' and moved blocks, under random writes. Gaps give 2 or 3. */
static double
blocks_per_write(struct world *world)
{
	g_writes = (struct data_writes){.next = world->v.device.on_submit};
	mls_volume_list_extents(world->v.volume, find_data_area, &g_writes.area);
	world->v.device.on_submit = count_write;
	overwrite(world, 3000);
	world->v.device.on_submit = g_writes.next;
	return (double)g_writes.blocks / (double)g_writes.requests;
}

void
scenario_place_segments(struct sim_rng *rng)
{
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_SEGMENTS), rng);
	const double blocks = blocks_per_write(world);

	SIM_REQUIRE(stats_of(world).placement_policy == MLS_PLACEMENT_SEGMENTS && blocks >= 8,
		    "with `segments`, a write to the base has %.1f blocks", blocks);
	require_current(world);
	world->at_crash_point = recovery_at_every_point;
	overwrite_and_flush(world);
	world->at_crash_point = NULL;
	recovery_crash_during(world, overwrite_and_flush);
	overwrite_and_flush(world);
	finish(world);
}

/* Hosts write at a pace that any of these bases keeps up with. */
static void
require_policy(struct world *world, struct sim_limit limit, enum mls_placement policy)
{
	const uint64_t deadline_ns = world->v.executor.now + FOLLOW_NS;

	world->v.device.limit = limit;
	while (stats_of(world).placement_policy != policy) {
		SIM_REQUIRE(world->v.executor.now < deadline_ns,
			    "`auto` keeps the wrong policy at %" PRIu64 " IOPS and %" PRIu64
			    " MiB/s: it measures %" PRIu64 " and %" PRIu64 " B/s",
			    limit.iops, limit.mib_per_second, stats_of(world).placement_base_iops,
			    stats_of(world).placement_base_bandwidth);
		overwrite(world, 150);
		sim_run_for(&world->v.executor, 100 * SIM_MS);
	}
	world->at_crash_point = recovery_at_random_points;
	overwrite(world, 150);
	world->at_crash_point = NULL;
}

void
scenario_place_auto(struct sim_rng *rng)
{
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_AUTO), rng);

	SIM_REQUIRE(stats_of(world).written_cleaner_bytes == 0, "`auto` cleans on a fast base");
	require_policy(world, (struct sim_limit){.iops = 10000}, MLS_PLACEMENT_SEGMENTS);
	require_policy(world, (struct sim_limit){.mib_per_second = 100}, MLS_PLACEMENT_GAPS);
	require_policy(world, (struct sim_limit){.iops = 20000, .slice_ns = 5 * SIM_MS},
		       MLS_PLACEMENT_SEGMENTS);
	require_policy(world, (struct sim_limit){0}, MLS_PLACEMENT_GAPS);
	finish(world);
}

static void
add_data_fault(struct world *world, enum sim_fault_kind kind, enum mls_device_op op, uint64_t times)
{
	struct sim_fault fault = {.kind = kind, .ops = SIM_OP(op), .times = times};

	mls_volume_list_extents(world->v.volume, find_data_area, &fault);
	sim_device_add_fault(&world->v.device, fault);
}

void
scenario_place_faults(struct sim_rng *rng)
{
	static const enum sim_fault_kind kinds[] = {SIM_FAULT_FAIL, SIM_FAULT_SCRAMBLE,
						    SIM_FAULT_DELAY};
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_SEGMENTS), rng);
	const struct mix writes = {.requests = 1200, .depth = 32, .writes = 1, .max_blocks = 1};
	uint64_t cleaned;

	for (size_t i = 0; i < SIM_COUNT(kinds); i++) {
		add_data_fault(world, kinds[i], MLS_DEVICE_READ, SIM_FOREVER);
		workload_run(world, writes);
		world_flush(world);
		sim_device_clear_faults(&world->v.device);
		require_current(world);
	}
	/* Hosts' writes end while a move is still on its way. */
	for (unsigned i = 0; i < 8; i++) {
		add_data_fault(world, SIM_FAULT_DELAY, MLS_DEVICE_WRITE, 2);
		overwrite(world, 150);
		require_current(world);
		sim_device_clear_faults(&world->v.device);
	}
	/* A write that was not acknowledged at once may fail. */
	world->conduct = CONDUCT_FAILING;
	for (unsigned i = 0; i < 8; i++) {
		add_data_fault(world, SIM_FAULT_REFUSE, MLS_DEVICE_WRITE, 2);
		overwrite(world, 150);
		world_flush(world);
		sim_device_clear_faults(&world->v.device);
	}
	world->conduct = CONDUCT_HONEST;
	sim_run_for(&world->v.executor, 61 * SIM_SECOND);
	cleaned = stats_of(world).cleaner_segments;
	workload_run(world, writes);
	SIM_REQUIRE(stats_of(world).cleaner_segments > cleaned, "the cleaner does not start again");
	finish(world);
}

/* Reads [first, end) in order. Returns the blocks that the base delivered for each request. */
static double
read_in_order(struct world *world, uint64_t first, uint64_t end)
{
	const uint64_t before = world->v.device.requests[MLS_DEVICE_READ];

	for (uint64_t block = first; block < end; block += LONG_READ) {
		workload_request(world, MLS_IO_READ, block, SIM_MIN(LONG_READ, end - block));
	}
	return (double)(end - first) / (double)(world->v.device.requests[MLS_DEVICE_READ] - before);
}

static void
require_order(struct world *world, uint64_t first, uint64_t end)
{
	const double blocks = read_in_order(world, first, end);

	SIM_REQUIRE(blocks >= 10, "a read in order gets %.1f blocks for each request", blocks);
}

static void
start_defrag(struct world *world, uint32_t rate_mib)
{
	SIM_REQUIRE(mls_volume_defrag_start(world->v.volume, rate_mib) == 0, "defrag is refused");
}

static void
await_defrag(struct world *world, enum mls_work_status outcome)
{
	const uint64_t deadline_ns = world->v.executor.now + 120 * SIM_SECOND;
	struct mls_stats stats;

	for (;;) {
		stats = stats_of(world);
		if (stats.defrag_status == outcome) {
			return;
		}
		SIM_REQUIRE(stats.defrag_status <= MLS_WORK_WAITING &&
				    world->v.executor.now < deadline_ns,
			    "defragmentation is %s, not %s: %s",
			    mls_work_status_name(stats.defrag_status),
			    mls_work_status_name(outcome), stats.last_error.message);
		sim_run_for(&world->v.executor, 10 * SIM_MS);
	}
}

static void
require_rate_and_stop(struct world *world)
{
	struct mls_stats stats;

	start_defrag(world, 1);
	sim_run_for(&world->v.executor, 3 * SIM_SECOND);
	mls_volume_defrag_stop(world->v.volume);
	await_defrag(world, MLS_WORK_STOPPED);
	stats = stats_of(world);
	SIM_REQUIRE(stats.defrag_moved_bytes >= 2 << 20 && stats.defrag_moved_bytes <= 7 << 19 &&
			    stats.defrag_position_bytes > 0 &&
			    stats.defrag_position_bytes < stats.space_size_bytes,
		    "3 seconds at 1 MiB/s moved %" PRIu64 " bytes", stats.defrag_moved_bytes);
}

static void
defrag_under_load(struct world *world)
{
	start_defrag(world, 0);
	overwrite_and_flush(world);
}

void
scenario_defrag(struct sim_rng *rng)
{
	struct setup setup = roomy_setup(rng, sim_below(rng, MLS_PLACEMENT_SEGMENTS + 1));
	struct world *world;
	uint64_t moved;

	setup.no_cleaner = sim_one_in(rng, 4);
	world = start_aged(setup, rng);
	require_rate_and_stop(world);
	recovery_crash_during(world, defrag_under_load);
	defrag_under_load(world);
	require_current(world);

	/* In atomic mode too, where moves commit as they go once the host has flushed. */
	recovery_reopen_in(world, sim_one_in(rng, 2) ? MLS_SYNC_ATOMIC : MLS_SYNC_ORDERED);
	overwrite(world, 200);
	start_defrag(world, 0);
	sim_run_for(&world->v.executor, sim_below(rng, 20 * SIM_MS));
	world_flush(world);
	await_defrag(world, MLS_WORK_CLEAN);
	overwrite(world, 200);
	world_flush(world);
	/* Old data keys may be being shed, which moves blocks too. */
	world_settle(world);
	world->at_crash_point = recovery_at_random_points;
	start_defrag(world, 0);
	await_defrag(world, MLS_WORK_CLEAN);
	world->at_crash_point = NULL;
	require_order(world, 0, world_blocks(world));

	moved = stats_of(world).defrag_moved_bytes;
	start_defrag(world, 0);
	await_defrag(world, MLS_WORK_CLEAN);
	SIM_REQUIRE(stats_of(world).defrag_moved_bytes - moved <=
			    stats_of(world).space_size_bytes / 2,
		    "what is in order is moved again");
	finish(world);
}

static void
note_place(void *arg, const struct mls_device_request *request)
{
	*(uint64_t *)arg = request->block;
}

/* The last request of a read is for the data. The volume must be at rest. */
static uint64_t
place_of(struct world *world, uint64_t block)
{
	struct sim_device *device = &world->v.device;
	const struct sim_device saved = *device;
	uint64_t place = 0;

	device->on_submit = note_place;
	device->on_end = NULL;
	device->hook_arg = &place;
	workload_request(world, MLS_IO_READ, block, 1);
	device->on_submit = saved.on_submit;
	device->on_end = saved.on_end;
	device->hook_arg = saved.hook_arg;
	return place;
}

void
scenario_defrag_faults(struct sim_rng *rng)
{
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_GAPS), rng);
	const uint64_t block = sim_below(rng, world_blocks(world));
	struct view view;

	add_data_fault(world, SIM_FAULT_FAIL, MLS_DEVICE_READ, SIM_FOREVER);
	start_defrag(world, 0);
	await_defrag(world, MLS_WORK_WAITING);
	sim_device_clear_faults(&world->v.device);
	await_defrag(world, MLS_WORK_CLEAN);
	require_order(world, 0, world_blocks(world));

	overwrite(world, world_blocks(world));
	world_flush(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	world->conduct = CONDUCT_HOSTILE;
	layout_damage(world, place_of(world, block));
	start_defrag(world, 0);
	await_defrag(world, MLS_WORK_DAMAGED);
	view = view_all(world);
	SIM_REQUIRE(view_count_failed(world, &view) == 1 && view_block_failed(world, &view, block),
		    "one damaged block cost %" PRIu64, view_count_failed(world, &view));
	view_free(&view);
	workload_request(world, MLS_IO_WRITE, block, 1);
	world->conduct = CONDUCT_HONEST;
	finish(world);
}

/* Returns the bytes that were moved. */
static uint64_t
read_and_rest(struct world *world, uint64_t end, unsigned passes)
{
	const uint64_t before = stats_of(world).defrag_moved_bytes;

	while (passes-- > 0) {
		read_in_order(world, 0, end);
	}
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	return stats_of(world).defrag_moved_bytes - before;
}

void
scenario_defrag_unasked(struct sim_rng *rng)
{
	struct world *world = start_aged(roomy_setup(rng, MLS_PLACEMENT_AUTO), rng);
	const uint64_t half = 1024;
	uint64_t moved;

	SIM_REQUIRE(read_and_rest(world, half, 1) == 0, "one pass of reads has data moved");
	world->v.device.limit.mib_per_second = 100;
	SIM_REQUIRE(read_and_rest(world, half, 3) == 0, "data is moved where only bytes count");
	world->v.device.limit = (struct sim_limit){.iops = sim_one_in(rng, 2) ? 20000 : 0};
	world->at_crash_point = recovery_at_random_points;
	moved = read_and_rest(world, half, 3);
	world->at_crash_point = NULL;
	SIM_REQUIRE(moved > 0 && moved <= half * MLS_BLOCK_SIZE, "%" PRIu64 " bytes were moved",
		    moved);
	require_order(world, 0, half);
	SIM_REQUIRE(stats_of(world).defrag_status == MLS_WORK_IDLE, "unasked work shows as asked");

	world->v.params.no_cleaner = true;
	recovery_reopen(world);
	SIM_REQUIRE(read_and_rest(world, world_blocks(world), 3) == 0,
		    "data moves with no cleaner");
	finish(world);
}
