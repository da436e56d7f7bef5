/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/recovery.h"

#include "sim/album.h"
#include "sim/view.h"

#define MAX_AFTERSHOCKS 24u
#define KEYS_IN_USE 4u

/* Crashes in the middle of a recovery, kept until that has shown what they must find. */
struct aftershocks {
	struct snapshot snapshots[MAX_AFTERSHOCKS];
	unsigned count;
};

/* The crash that ends a piece of work. */
struct ending {
	unsigned points_left;
	struct snapshot snapshot;
	struct model *model;
	void (*at_crash_point)(struct world *world);
};

static enum sim_loss
random_loss(struct world *world)
{
	return sim_below(&world->rng, SIM_LOSSES);
}

static void
require_identity(struct world *world)
{
	const struct identity *identity = &world->identity;
	uint64_t size = sim_volume_size(&world->v);
	unsigned keys = 0;

	SIM_REQUIRE(size == identity->size_before ||
			    (identity->growing && size > identity->size_before),
		    "the volume has %" PRIu64 " bytes, not %" PRIu64, size, identity->size_before);
	if (identity->keys_before == 1 && identity->keys_after == 1) {
		return;
	}
	for (unsigned i = 0; i < KEYS_IN_USE; i++) {
		struct mls_key key = sim_key(i);

		keys |= (unsigned)mls_volume_has_key(world->v.volume, &key) << i;
	}
	SIM_REQUIRE(keys == identity->keys_before || keys == identity->keys_after,
		    "keys %#x open the volume, not %#x or %#x", keys, identity->keys_before,
		    identity->keys_after);
}

/* Returns false if the open was refused, as it may be after a hostile base. */
static bool
recover(struct world *copy, struct view *view)
{
	g_tally.crash_cases++;
	if (copy->conduct == CONDUCT_HOSTILE) {
		if (world_try_open(copy) != 0) {
			return false;
		}
		*view = view_some(copy);
		if (copy->setup.anchored) {
			view_require_flushed(copy, view);
		} else {
			view_require_prefix(copy, view);
		}
		return true;
	}
	world_open(copy);
	require_identity(copy);
	*view = view_some(copy);
	view_require_flushed(copy, view);
	if (copy->album != NULL) {
		album_require(copy, false);
	}
	world_check(copy);
	return true;
}

static void
keep_aftershock(struct world *copy)
{
	struct aftershocks *after = copy->crash_arg;

	if (after->count < MAX_AFTERSHOCKS) {
		after->snapshots[after->count++] = world_snapshot(copy, random_loss(copy));
	}
}

/* With no `first`, the first recovery read a volatile cache, which a later one may have lost. */
static void
try_aftershock(struct world *world, const struct snapshot *snapshot, const struct view *first)
{
	struct world *copy = world_spawn(world, snapshot);
	struct view view;

	g_tally.recovery_crashes++;
	if (first != NULL) {
		g_tally.crash_cases++;
		world_open(copy);
		view_require_same(copy, first);
		world_check(copy);
	} else if (recover(copy, &view)) {
		view_free(&view);
	}
	world_destroy(copy);
}

/* A recovered volume finishes what it was doing, takes a write, and loses nothing by either. */
static void
live_on(struct world *copy, struct view *view)
{
	uint64_t per_block = MLS_BLOCK_SIZE / copy->setup.block_size;
	uint64_t block = sim_below(&copy->rng, view->unit_count / per_block);
	uint64_t data[MLS_BLOCK_SIZE / sizeof(uint64_t)];
	uint32_t stamp = pattern_new_stamp();
	int status;

	g_tally.resumed_rekeys += sim_volume_stats(&copy->v).rekey_running;
	world_settle(copy);
	pattern_fill(data, block * MLS_BLOCK_SIZE, sizeof(data), stamp);
	status = sim_volume_write(&copy->v, block * MLS_BLOCK_SIZE, data, sizeof(data));
	SIM_REQUIRE(status == 0 && sim_volume_flush(&copy->v) == 0,
		    "a recovered volume takes no write: %d, %s", status, copy->v.executor.last_log);
	for (uint64_t i = 0; i < per_block; i++) {
		view->stamps[block * per_block + i] = stamp;
	}
	sim_volume_crash(&copy->v, SIM_TEAR);
	world_open(copy);
	view_require_same(copy, view);
	world_check(copy);
}

/* If `killed`, only the process dies: what the base had not flushed can still be lost later. */
static void
try_case(struct world *world, enum sim_loss loss, bool killed)
{
	struct snapshot snapshot = world_snapshot(world, loss);
	struct world *copy = world_spawn(world, &snapshot);
	bool honest = copy->conduct == CONDUCT_HONEST;
	struct aftershocks after;
	struct view view;

	after.count = 0;
	snapshot_free(&snapshot);
	if (killed) {
		sim_device_inherit(&copy->v.device, &world->v.device);
		g_tally.kills++;
	}
	copy->v.params.read_only = !killed && sim_one_in(&world->rng, 4);
	if (honest && (killed || sim_one_in(&world->rng, 40))) {
		copy->at_crash_point = keep_aftershock;
		copy->crash_arg = &after;
	}
	if (recover(copy, &view)) {
		copy->at_crash_point = NULL;
		for (unsigned i = 0; i < after.count; i++) {
			try_aftershock(world, &after.snapshots[i], killed ? NULL : &view);
			snapshot_free(&after.snapshots[i]);
		}
		if (honest && killed) {
			snapshot = world_snapshot(copy, SIM_LOSE_ALL);
			try_aftershock(world, &snapshot, &view);
			snapshot_free(&snapshot);
		}
		if (honest && !copy->v.params.read_only && !copy->may_run_out &&
		    sim_one_in(&world->rng, 40)) {
			live_on(copy, &view);
		}
		view_free(&view);
	}
	world_destroy(copy);
}

void
recovery_try(struct world *world, enum sim_loss loss)
{
	try_case(world, loss, false);
}

static void
try_any(struct world *world)
{
	enum sim_loss loss = random_loss(world);

	try_case(world, loss, world->conduct != CONDUCT_HOSTILE && sim_one_in(&world->rng, 40));
}

void
recovery_at_every_point(struct world *world)
{
	recovery_try(world, SIM_KEEP_LAST);
	try_any(world);
}

void
recovery_at_random_points(struct world *world)
{
	if (sim_one_in(&world->rng, 8)) {
		try_any(world);
	}
}

static void
open_and_resume(struct world *world)
{
	void (*at_crash_point)(struct world *) = world->at_crash_point;

	sim_device_clear_faults(&world->v.device);
	world->anchor.times = 0;
	world->conduct = CONDUCT_HONEST;
	world_open(world);
	world->at_crash_point = NULL;
	require_identity(world);
	view_resume(world);
	world_check(world);
	world->model->failures_expected = false;
	world->at_crash_point = at_crash_point;
}

/* The engine cannot be stopped dead, so it closes, and what it did since the crash is undone. */
static void
go_back(struct world *world, struct snapshot *snapshot, struct model *model)
{
	void (*at_crash_point)(struct world *) = world->at_crash_point;

	world->at_crash_point = NULL;
	world_close(world);
	world_restore(world, snapshot);
	snapshot_free(snapshot);
	model_destroy(world->model);
	world->model = model;
	world->at_crash_point = at_crash_point;
	g_tally.crash_cases++;
	open_and_resume(world);
}

void
recovery_crash(struct world *world, enum sim_loss loss)
{
	struct snapshot snapshot = world_snapshot(world, loss);

	go_back(world, &snapshot, model_clone(world->model));
}

static void
count_down(struct world *world)
{
	struct ending *ending = world->crash_arg;

	if (world->halted) {
		return;
	}
	if (ending->points_left-- == 0) {
		ending->snapshot = world_snapshot(world, random_loss(world));
		ending->model = model_clone(world->model);
		world->halted = true;
	} else if (ending->at_crash_point != NULL) {
		ending->at_crash_point(world);
	}
}

void
recovery_crash_during(struct world *world, void (*work)(struct world *world))
{
	struct ending ending = {.points_left = sim_below(&world->rng, 300),
				.at_crash_point = world->at_crash_point};

	world->at_crash_point = count_down;
	world->crash_arg = &ending;
	work(world);
	ending.points_left = 0;
	count_down(world);
	world->at_crash_point = ending.at_crash_point;
	world->crash_arg = NULL;
	world->halted = false;
	go_back(world, &ending.snapshot, ending.model);
}

void
recovery_reopen(struct world *world)
{
	recovery_reopen_in(world, world->setup.sync_mode);
}

void
recovery_reopen_in(struct world *world, enum mls_sync_mode mode)
{
	world_close(world);
	world->v.params.sync_mode = world->setup.sync_mode = mode;
	open_and_resume(world);
	world->model->atomic = mode == MLS_SYNC_ATOMIC;
}
