/* SPDX-License-Identifier: BSD-3-Clause */

/* Volumes of format version 1: their migration, and parity in a reserve that did not count it. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/window.h"
#include "sim/workload.h"
#include "volume/volume.h"

static struct world *
start_version_1(const struct setup *setup, struct sim_rng *rng)
{
	struct world *world = world_create(setup, rng);

	world->v.params.format_version = 1;
	world_format(world);
	return world;
}

static void
require_version(const struct world *world, uint32_t version)
{
	const struct mls_redundancy redundancy = world_redundancy(world);
	struct mls_info info;

	mls_volume_get_info(world->v.volume, &info);
	SIM_REQUIRE(info.format_version == version, "the volume has version %u, not %u",
		    info.format_version, version);
	SIM_REQUIRE(version > 1 || (redundancy.protected_bytes == 0 && !redundancy.guaranteed),
		    "a volume has parity under a header of version 1, which cannot say so");
}

/* A reader of version 1 alone must find a volume that it understands, or refuse it. */
static void
at_migration_point(struct world *world)
{
	struct snapshot snapshot = world_snapshot(world, sim_below(&world->rng, SIM_LOSSES));
	struct world *old = world_spawn(world, &snapshot);

	snapshot_free(&snapshot);
	old->v.params.format_version = 1;
	old->v.params.read_only = true;
	if (world_try_open(old) == 0) {
		require_version(old, 1);
	} else {
		world_expect_refusal(old, -EINVAL, "version 2");
	}
	world_destroy(old);
	recovery_at_every_point(world);
}

static void
migrate(struct world *world)
{
	world->v.params.format_version = 0;
	recovery_reopen(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	require_version(world, 2);
}

void
scenario_crash_migration(struct sim_rng *rng)
{
	struct setup setup = sim_one_in(rng, 2) ? setup_long_logs(rng) : setup_random(rng);
	struct mls_redundancy redundancy;
	struct world *world;

	setup.size = SIM_MIN(setup.size, 1200);
	world = start_version_1(&setup, rng);
	workload_fill(world);
	workload_churn(world, 300);
	world_flush(world);
	recovery_crash(world, SIM_TEAR);
	workload_churn(world, 30);
	world_flush(world);
	require_version(world, 1);

	world->at_crash_point = at_migration_point;
	migrate(world);
	world->at_crash_point = NULL;
	redundancy = world_redundancy(world);
	SIM_REQUIRE(redundancy.protected_bytes > 0 && !(redundancy.lacking & MLS_METADATA_WAL),
		    "a migration left the WAL without parity");
	world_close(world);
	world->v.params.format_version = 1;
	world_expect_refusal(world, -EINVAL, "version 2");
	world_destroy(world);
}

/* What a crash would leave takes half of the reserve at most. */
static void
require_half_free(struct world *world)
{
	const struct mls_store *store = &world->v.volume->store;

	SIM_REQUIRE(2 * store->table_blocks <= store->chunks.total_blocks,
		    "logs and parity take %" PRIu64 " of %" PRIu64 " blocks", store->table_blocks,
		    store->chunks.total_blocks);
	if (sim_one_in(&world->rng, 16)) {
		recovery_at_random_points(world);
	}
}

/* Where the volume says that nothing lacks parity, no window may cost anything. */
static void
require_honest_report(struct world *world)
{
	struct snapshot snapshot;

	world_flush(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	snapshot = world_snapshot(world, SIM_LOSE_ALL);
	for (unsigned i = 0; i < 8 && world_redundancy(world).lacking == 0; i++) {
		struct world *copy = world_spawn(world, &snapshot);
		struct view view;

		window_destroy(copy, window_pick(world_geometry(world), &world->rng));
		copy->v.params.read_only = true;
		world_open(copy);
		view = view_all(copy);
		view_require_flushed(copy, &view);
		view_free(&view);
		world_destroy(copy);
	}
	snapshot_free(&snapshot);
}

/* Takes what the logs leave of half of the reserve, as if they had grown. */
static void
crowd_reserve(struct world *world, struct mls_log **hoard)
{
	struct mls_store *store = &world->v.volume->store;
	const uint64_t half = store->chunks.total_blocks / 2;
	uint64_t logs = 0, blocks = half;

	for (size_t i = 0; i < store->log_count; i++) {
		logs += store->logs[i]->extents.blocks;
	}
	while (blocks > 0 && logs + mls_log_span(store->fanout, 1, blocks) > half) {
		blocks--;
	}
	SIM_REQUIRE(mls_store_create(store, UINT32_MAX, 1, mls_bytes(blocks), 0, hoard) == 0,
		    "parity keeps a log from the room that it is due");
	SIM_REQUIRE(store->table_blocks + mls_log_span(store->fanout, 1, blocks) <= half,
		    "parity stays where a log is due");
}

void
scenario_rationed_parity(struct sim_rng *rng)
{
	struct setup setup = sim_one_in(rng, 2) ? setup_long_logs(rng) : setup_random(rng);
	struct mls_redundancy redundancy;
	struct mls_log *hoard;
	struct world *world;

	setup.size = SIM_MIN(setup.size, 1200);
	/* There the last commit may pin a whole generation, so the reserve is at its tightest. */
	setup.sync_mode = sim_one_in(rng, 3) ? setup.sync_mode : MLS_SYNC_ATOMIC;
	world = start_version_1(&setup, rng);
	workload_churn(world, 100);
	world_flush(world);
	migrate(world);
	SIM_REQUIRE(!world_redundancy(world).guaranteed, "a version 1 reserve guarantees parity");
	for (unsigned round = 0; round < 2; round++) {
		world->at_crash_point = require_half_free;
		workload_fill(world);
		workload_churn(world, 400);
		world->at_crash_point = NULL;
		require_honest_report(world);
	}

	/* A log that needs the room gets it, and the parity comes back when that log is gone. */
	crowd_reserve(world, &hoard);
	SIM_REQUIRE(world_redundancy(world).lacking != 0, "lost parity is not told");
	mls_log_put(hoard);
	require_honest_report(world);
	SIM_REQUIRE(!(world_redundancy(world).lacking & MLS_METADATA_WAL),
		    "parity is not regained");
	recovery_crash(world, SIM_TEAR);

	world_grow_by(world, world->v.device.blocks);
	require_honest_report(world);
	redundancy = world_redundancy(world);
	SIM_REQUIRE(redundancy.guaranteed && redundancy.lacking == 0,
		    "growth does not complete the parity");
	world_destroy(world);
}
