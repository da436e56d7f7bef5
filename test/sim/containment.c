/* SPDX-License-Identifier: BSD-3-Clause */

/* Parity through crashes, and chunks that refuse writes. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/window.h"
#include "sim/workload.h"
#include "volume/volume.h"

/* A window over the end of the WAL, whose parity is the latest to have changed. */
static uint64_t
window_at_wal_end(const struct world *world, struct sim_rng *rng)
{
	const struct mls_store *store = &world->v.volume->store;
	const struct mls_log *wal = mls_store_next(store, MLS_BUCKET_WAL, 0);
	uint64_t back = sim_below(rng, 3 * WINDOW_BLOCKS), run = 1;

	return mls_log_address(wal, mls_log_end(wal) - SIM_MIN(mls_log_end(wal), back + 1), &run);
}

static void
crash_and_destroy(struct world *world)
{
	struct snapshot snapshot;
	struct world *copy;
	struct view view;

	if (!sim_one_in(&world->rng, SIM_MIN(g_full_view_odds, 8))) {
		return;
	}
	snapshot = world_snapshot(world, sim_below(&world->rng, SIM_LOSSES));
	copy = world_spawn(world, &snapshot);
	snapshot_free(&snapshot);
	g_tally.crash_cases++;
	copy->v.params.read_only = true;
	window_destroy(copy, sim_one_in(&world->rng, 4)
				     ? window_pick(world_geometry(world), &world->rng)
				     : SIM_MIN(window_at_wal_end(world, &world->rng),
					       world_geometry(world)->regions[0].data_start -
						       WINDOW_BLOCKS));
	world_open(copy);
	view = view_some(copy);
	view_require_flushed(copy, &view);
	view_free(&view);
	world_destroy(copy);
}

void
scenario_crash_parity(struct sim_rng *rng)
{
	struct setup setup = setup_long_logs(rng);
	struct world *world;

	setup.size = 1000;
	setup.tuning.memtable_entries = 4000;
	world = world_start(&setup, rng);
	for (unsigned round = 0; round < 8; round++) {
		/* A commit adds from a part of a block to more than the parity has columns. */
		struct mix mix = {.requests = 40, .depth = 4, .writes = 1, .max_blocks = 64};

		mix.flushes = round % 2;
		mix.requests += round % 2 ? 0 : sim_below(rng, 60);
		workload_run(world, mix);
		world->at_crash_point = crash_and_destroy;
		world_flush(world);
		workload_run(
			world,
			(struct mix){.requests = 12, .writes = 2, .flushes = 1, .max_blocks = 64});
		world->at_crash_point = NULL;
		if (sim_one_in(rng, 3)) {
			recovery_crash(world, SIM_TEAR);
		}
	}
	world_destroy(world);
}

void
scenario_crash_repair(struct sim_rng *rng)
{
	struct setup setup = setup_long_logs(rng);
	struct world *world;
	uint64_t repaired = 0;

	setup.size = 1500;
	world = world_start(&setup, rng);
	workload_fill(world);
	for (unsigned round = 0; round < 3 || repaired == 0; round++) {
		SIM_REQUIRE(round < 40, "no log is ever repaired");
		workload_churn(world, 100);
		world_flush(world);
		sim_run_for(&world->v.executor, 3 * SIM_SECOND);
		window_destroy(world, window_pick(world_geometry(world), rng));
		sim_device_clear_faults(&world->v.device);
		/* Hosts go on while the open, their reads and compaction meet the damage. */
		world->at_crash_point = recovery_at_random_points;
		recovery_reopen(world);
		workload_churn(world, 30);
		world_flush(world);
		world_scrub(world);
		world->at_crash_point = NULL;
		repaired += world_redundancy(world).repaired_logs;
		world_scrub(world);
		SIM_REQUIRE(sim_volume_stats(&world->v).scrub_bad_metadata_blocks == 0,
			    "a scrub left metadata bad");
	}
	world_destroy(world);
}

/* Where the WAL or its parity goes next, or anywhere in the chunks. */
static uint64_t
pick_refusing_block(const struct world *world, struct sim_rng *rng)
{
	const struct mls_log *wal = mls_store_next(&world->v.volume->store, MLS_BUCKET_WAL, 0);
	const struct mls_extents *ring = &wal->parity.ring;
	uint64_t run = 1;

	if (wal->parity.present && sim_one_in(rng, 4)) {
		return mls_extents_address(ring, wal->parity.written.head % ring->blocks, &run);
	}
	if (mls_log_end(wal) < wal->extents.blocks && sim_one_in(rng, 3)) {
		return mls_log_address(wal, mls_log_end(wal), &run);
	}
	return window_pick(world_geometry(world), rng);
}

static void
work_around_refusal(struct world *world)
{
	const struct mls_region *region = &world_geometry(world)->regions[0];
	const uint64_t end =
		region->chunk_start + (uint64_t)region->chunk_count * region->chunk_blocks;
	const uint64_t first = pick_refusing_block(world, &world->rng);
	const uint64_t counts[] = {1, 1, WINDOW_BLOCKS, (end - region->chunk_start) / 8};
	const uint64_t count = counts[sim_below(&world->rng, SIM_COUNT(counts))];

	sim_device_refuse_writes(&world->v.device, first, SIM_MIN(count, end - first));
	/*
	 * The volume is honest, so any request that fails ends the run. An open forgets the place.
	 */
	for (unsigned open = 0; open < 2; open++) {
		workload_churn(world, 250);
		world_flush(world);
		recovery_try(world, SIM_TEAR);
		world_close(world);
		world_open(world);
		view_resume(world);
	}
	sim_device_clear_faults(&world->v.device);
}

void
scenario_refusing_chunks(struct sim_rng *rng)
{
	struct setup setup = sim_one_in(rng, 2) ? setup_long_logs(rng) : setup_random(rng);
	struct world *world;

	setup.size = SIM_MIN(setup.size, 1500);
	world = world_create(&setup, rng);
	world->v.params.format_version = sim_one_in(rng, 4) ? 1 : 0;
	world_format(world);
	world->v.params.format_version = 0;
	for (unsigned round = 0; round < 8 || world->v.device.faults_struck == 0; round++) {
		SIM_REQUIRE(round < 40, "no write is ever refused");
		work_around_refusal(world);
	}
	world_check(world);
	world_destroy(world);
}
