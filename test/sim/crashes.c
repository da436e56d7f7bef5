/* SPDX-License-Identifier: BSD-3-Clause */

/* Crashes on an honest base: at every write of directed work, and at random in a long life. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

/* Long enough for the engine to commit by itself, and for the cleaner to start. */
#define QUIET_NS (8 * SIM_SECOND)

struct format_watch {
	/* Whether the base held a volume, whose model the world still has. */
	bool over_volume;
	uint8_t old_uuid[MLS_UUID_SIZE];
};

static struct world *
start_in_mode(struct sim_rng *rng, enum mls_sync_mode mode)
{
	struct setup setup = setup_random(rng);

	setup.sync_mode = mode;
	setup.no_cleaner = false;
	return world_start(&setup, rng);
}

static void
finish(struct world *world)
{
	world_flush(world);
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

void
scenario_clean_run(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	for (unsigned round = 0; round < 4; round++) {
		workload_churn(world, 100u << round);
		world_check(world);
		recovery_reopen(world);
	}
	world_destroy(world);
}

static void
require_empty(struct world *world)
{
	struct view view = view_some(world);

	for (uint64_t unit = 0; unit < view.unit_count; unit++) {
		SIM_REQUIRE(view.stamps[unit] == STAMP_UNREAD || view.stamps[unit] == STAMP_ZERO,
			    "unit %" PRIu64 " of a new volume has stamp %u", unit,
			    view.stamps[unit]);
	}
	view_free(&view);
	world_check(world);
}

static void
try_half_formatted(struct world *world, enum sim_loss loss)
{
	const struct format_watch *watch = world->crash_arg;
	struct snapshot snapshot = world_snapshot(world, loss);
	struct world *copy = world_spawn(world, &snapshot);
	struct mls_info info;

	g_tally.crash_cases++;
	g_tally.format_crashes++;
	if (world_try_open(copy) == 0) {
		mls_volume_get_info(copy->v.volume, &info);
		if (watch->over_volume && memcmp(info.uuid, watch->old_uuid, MLS_UUID_SIZE) == 0) {
			struct view view;

			copy->conduct = CONDUCT_HOSTILE;
			view = view_some(copy);
			view_require_prefix(copy, &view);
			view_free(&view);
		} else {
			require_empty(copy);
		}
	} else {
		world_format(copy);
		require_empty(copy);
	}
	snapshot_free(&snapshot);
	world_destroy(copy);
}

static void
at_format_point(struct world *world)
{
	for (enum sim_loss loss = 0; loss < SIM_LOSSES; loss++) {
		try_half_formatted(world, loss);
	}
}

void
scenario_crash_format(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_create(&setup, rng);
	struct format_watch watch = {0};
	struct mls_info info;

	world->model = model_create(setup.block_size, 0, false);
	world->owns_model = true;
	world->crash_arg = &watch;
	for (unsigned round = 0; round < 2; round++) {
		world->at_crash_point = at_format_point;
		world_format(world);
		world->at_crash_point = NULL;
		recovery_try(world, SIM_LOSE_ALL);
		workload_churn(world, 200);
		mls_volume_get_info(world->v.volume, &info);
		memcpy(watch.old_uuid, info.uuid, MLS_UUID_SIZE);
		watch.over_volume = true;
		world_close(world);
	}
	world_destroy(world);
}

void
scenario_crash_commits(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);
	struct mix mix = {.requests = 24, .writes = 3, .flushes = 2, .fua_odds = 6, .span = 16};

	world->at_crash_point = recovery_at_every_point;
	for (mix.depth = 1; mix.depth <= 8; mix.depth *= 2) {
		workload_run(world, mix);
		if (sim_one_in(rng, 2)) {
			recovery_reopen(world);
		} else {
			recovery_crash(world, SIM_TEAR);
		}
	}
	finish(world);
}

void
scenario_crash_reopen(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	struct view first;

	setup.tuning.data_keys = 8;
	world = world_start(&setup, rng);
	world->at_crash_point = recovery_at_every_point;
	for (unsigned open = 0; open < 3 * setup.tuning.data_keys; open++) {
		workload_request(world, MLS_IO_WRITE, open, 1);
		world_flush(world);
		recovery_crash(world, SIM_TEAR);
		SIM_REQUIRE(sim_volume_stats(&world->v).keys_data_keys <=
				    2 * setup.tuning.data_keys,
			    "data keys pile up");
	}

	world->at_crash_point = NULL;
	recovery_crash_during(world, workload_fill);
	first = view_all(world);
	for (unsigned open = 0; open < 10; open++) {
		sim_volume_crash(&world->v, sim_below(rng, SIM_LOSSES));
		world_open(world);
		view_require_same(world, &first);
	}
	view_free(&first);
	finish(world);
}

void
scenario_crash_compaction(struct sim_rng *rng)
{
	struct world *world = start_in_mode(rng, MLS_SYNC_ORDERED);
	struct mix mix = {
		.requests = 300, .depth = 32, .writes = 30, .flushes = 1, .max_blocks = 4};

	workload_run(world, mix);
	world->at_crash_point = recovery_at_every_point;
	workload_run(world, mix);
	finish(world);
}

void
scenario_crash_unmap(struct sim_rng *rng)
{
	struct world *world = start_in_mode(rng, MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 60, .depth = 6, .writes = 4, .unmaps = 4, .flushes = 1};

	workload_fill(world);
	world->at_crash_point = recovery_at_every_point;
	mix.max_blocks = 40;
	workload_run(world, mix);
	workload_request(world, MLS_IO_UNMAP, 0, world_blocks(world));
	sim_run_for(&world->v.executor, QUIET_NS);
	finish(world);
}

void
scenario_crash_sectors(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct mix mix = {.requests = 150, .depth = 12, .max_blocks = 2, .span = 6};
	struct world *world;

	setup.block_size = SIM_SECTOR;
	world = world_start(&setup, rng);
	world->at_crash_point = recovery_at_every_point;
	mix.reads = mix.writes = 10;
	mix.unmaps = mix.flushes = 2;
	workload_run(world, mix);
	finish(world);
}

void
scenario_crash_full(struct sim_rng *rng)
{
	struct world *world = start_in_mode(rng, MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 1000, .depth = 24, .reads = 10, .writes = 50, .flushes = 1};

	workload_fill(world);
	workload_run(world, mix);
	world->at_crash_point = recovery_at_every_point;
	mix.requests = 150;
	workload_run(world, mix);
	mix = (struct mix){.requests = 40, .depth = 8, .unmaps = 1, .max_blocks = 16};
	workload_run(world, mix);
	sim_run_for(&world->v.executor, QUIET_NS);
	finish(world);
}

void
scenario_crash_atomic(struct sim_rng *rng)
{
	struct world *world = start_in_mode(rng, MLS_SYNC_ATOMIC);
	struct mix mix = {.requests = 150, .depth = 16, .reads = 4, .writes = 20, .unmaps = 1};

	mix.max_blocks = 12;
	mix.lone_flushes = true;
	mix.span = world_blocks(world) / 2;
	workload_run(world, mix);
	world_flush(world);

	/* Several times the volume's spare is written and dies again, with no flush. */
	world->at_crash_point = recovery_at_random_points;
	mix.requests = 600;
	workload_run(world, mix);
	sim_run_for(&world->v.executor, QUIET_NS);
	recovery_reopen(world);

	world->at_crash_point = recovery_at_every_point;
	mix.requests = 80;
	mix.flushes = 1;
	workload_run(world, mix);

	/* Two whole generations cannot fit, and the flush that follows the error must. */
	world->at_crash_point = recovery_at_random_points;
	workload_fill(world);
	world_flush(world);
	workload_fill(world);
	finish(world);
}

static void
churn(struct world *world)
{
	workload_churn(world, 500);
}

void
scenario_crash_random(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	world->at_crash_point = recovery_at_random_points;
	for (unsigned round = 0; round < 12; round++) {
		switch (sim_below(rng, 6)) {
		case 0:
			recovery_crash_during(world, workload_fill);
			break;
		case 1:
		case 2:
			recovery_crash_during(world, churn);
			break;
		case 3:
			churn(world);
			recovery_reopen_in(world, sim_below(rng, MLS_SYNC_ATOMIC + 1));
			break;
		case 4:
			workload_fill(world);
			break;
		default:
			world_stir(world);
			churn(world);
		}
	}
	finish(world);
}
