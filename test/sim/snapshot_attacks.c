/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots on a base that is hostile, damaged or mirrored. */

#include "l3_block/parts.h"
#include "volume/volume.h"
#include "sim/album.h"
#include "sim/layout.h"
#include "sim/members.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define CASES 12u

static struct setup
setup_roomy(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);

	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.size = 900;
	setup.tuning.data_keys = 0;
	return setup;
}

/* Three snapshots of the first 200 blocks, which have little in common. */
static void
take_three(struct world *world)
{
	const struct mix mix = {.requests = 60,
				.depth = 8,
				.writes = 20,
				.unmaps = 1,
				.max_blocks = 8,
				.span = 200};

	album_create(world);
	workload_request(world, MLS_IO_WRITE, 0, 150);
	for (unsigned i = 0; i < 3; i++) {
		album_take(world, false);
		workload_run(world, mix);
	}
	world_flush(world);
}

static uint64_t
count_failed(struct world *world, const struct picture *picture)
{
	struct view view = album_view(world, picture->name);
	const uint64_t failed = view_count_failed(world, &view);

	view_free(&view);
	return failed;
}

/* Puts blocks of an earlier image in place of the present ones, and swaps data blocks. */
static void
try_tampering(struct world *world, const struct snapshot *earlier, const struct snapshot *present)
{
	struct layout layout = layout_of_snapshot(world, present);
	struct world *copy = world_spawn(world, present);
	struct sim_device *device = &copy->v.device;

	g_tally.tamper_cases++;
	copy->conduct = CONDUCT_HOSTILE;
	copy->v.params.read_only = true;
	for (unsigned i = 0; i < 20; i++) {
		const uint64_t block =
			layout_pick(&layout, i % 2 ? MLS_ROLE_DATA : MLS_ROLE_LBT, &world->rng);
		const struct sim_page *other =
			sim_one_in(&world->rng, 2)
				? sim_image_get(&earlier->image, block)
				: sim_image_get(&present->image,
						layout_pick(&layout, MLS_ROLE_DATA, &world->rng));

		sim_device_poke(device, block, other != NULL ? other->bytes : NULL);
	}
	if (world_try_open(copy) == 0) {
		album_require(copy, true);
	}
	world_destroy(copy);
	layout_free(&layout);
}

static void
require_receipts(struct world *world)
{
	struct mls_snapshot_info listed[MLS_MAX_SNAPSHOTS];
	const size_t count = mls_volume_list_snapshots(world->v.volume, listed);

	for (size_t i = 0; i < count; i++) {
		mls_volume_check_receipt(world->v.volume, listed[i].receipt,
					 sim_volume_call(&world->v));
		world_expect(world, 0, "a snapshot's receipt");
	}
}

/* The anchor must know of the change by the time that its call ends. */
static void
refuse_going_back(struct world *world, struct snapshot *earlier)
{
	struct world *copy;

	earlier->anchor = world->anchor;
	copy = world_spawn(world, earlier);
	world_expect_refusal(copy, -ESTALE, "rollback");
	world_destroy(copy);
}

void
scenario_snapshot_attacks(struct sim_rng *rng)
{
	struct setup setup = setup_roomy(rng);
	struct snapshot earlier, present;
	char receipt[MLS_RECEIPT_SIZE];
	struct world *world;

	setup.anchored = true;
	world = world_start(&setup, rng);
	take_three(world);
	earlier = world_snapshot(world, SIM_LOSE_NONE);
	album_delete(world, album_nth(world->album, sim_below(rng, 3)));
	refuse_going_back(world, &earlier);

	workload_request(world, MLS_IO_WRITE, 0, 100);
	world_flush(world);
	mls_volume_get_receipt(world->v.volume, receipt);
	present = world_snapshot(world, SIM_LOSE_NONE);
	for (unsigned i = 0; i < CASES; i++) {
		try_tampering(world, &earlier, &present);
	}
	SIM_REQUIRE(album_revert(world, album_nth(world->album, 0), false) == 0,
		    "a revert is refused: %s", world->v.error.message);
	refuse_going_back(world, &present);
	world->v.params.receipt = receipt;
	recovery_reopen(world);
	require_receipts(world);
	snapshot_free(&earlier);
	snapshot_free(&present);
	album_destroy(world);
	world_destroy(world);
}

/* Destroys blocks of this role until the oldest snapshot fails where the live content does not. */
static void
damage_snapshot(struct world *world, enum mls_role role)
{
	struct snapshot sound;
	struct layout layout;
	bool struck = false;

	world_close(world);
	sound = world_snapshot(world, SIM_LOSE_NONE);
	layout = layout_of_snapshot(world, &sound);
	world->conduct = CONDUCT_HOSTILE;
	world->model->failures_expected = true;
	world->v.params.read_only = true;
	for (unsigned i = 0; !struck; i++) {
		struct view live;

		SIM_REQUIRE(i < 400, "no damage to a snapshot is ever noticed");
		g_tally.tamper_cases++;
		world_restore(world, &sound);
		layout_destroy(world, layout_pick(&layout, role, &world->rng));
		world_open(world);
		live = view_all(world);
		struck = view_count_failed(world, &live) == 0 &&
			 count_failed(world, album_nth(world->album, 0)) > 0;
		view_free(&live);
		world_close(world);
	}
	world->v.params.read_only = false;
	world_open(world);
	layout_free(&layout);
	snapshot_free(&sound);
}

static void
accept_loss(struct world *world)
{
	struct mls_snapshot_info listed[MLS_MAX_SNAPSHOTS];

	world_scrub(world);
	mls_volume_list_snapshots(world->v.volume, listed);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_status == MLS_WORK_DAMAGED &&
			    listed[0].damaged &&
			    sim_volume_stats(&world->v).failed_damaged_bytes == 0,
		    "a scrub does not put the damage down to the snapshot: status %d, %d: %s",
		    (int)sim_volume_stats(&world->v).scrub_status, listed[0].damaged,
		    world->v.executor.last_log);
	mls_volume_accept_loss(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "accepting a snapshot's loss");
	workload_request(world, MLS_IO_WRITE, 0, 200);
	album_require(world, true);
}

void
scenario_snapshot_damage(struct sim_rng *rng)
{
	const struct setup setup = setup_roomy(rng);
	struct world *world = world_start(&setup, rng);
	struct mls_snapshot_space space;

	take_three(world);
	/* Takes the deltas' records to the tables, and away from the live ones. */
	for (unsigned i = 0; i < 4; i++) {
		workload_request(world, MLS_IO_WRITE, 0, 200);
	}
	damage_snapshot(world, sim_one_in(rng, 4) ? MLS_ROLE_DATA : MLS_ROLE_LBT);
	album_require(world, true);
	if (sim_one_in(rng, 2)) {
		accept_loss(world);
	}
	while (album_count(world->album) > 0) {
		album_delete(world,
			     album_nth(world->album, sim_below(rng, album_count(world->album))));
		sim_run_for(&world->v.executor, sim_below(rng, 20) * SIM_SECOND);
		album_require(world, true);
	}
	sim_run_for(&world->v.executor, 120 * SIM_SECOND);
	mls_volume_get_snapshot_space(world->v.volume, &space);
	SIM_REQUIRE(space.held_bytes + space.releasing_bytes == 0,
		    "deleted snapshots keep their space: %s", world->v.executor.last_log);

	/* Nothing of the damage is left, to the volume or to later snapshots. */
	world->conduct = CONDUCT_HONEST;
	workload_fill(world);
	world->album->tight = true;
	for (unsigned i = 0; i < 4; i++) {
		album_take(world, false);
		workload_request(world, MLS_IO_WRITE, 30 * i, 30);
	}
	album_require(world, true);
	world_check(world);
	album_destroy(world);
	world_destroy(world);
}

static void
require_member_has_all(struct rig *rig, unsigned member)
{
	struct rig_snapshot snapshot = rig_snapshot(rig, true);
	struct rig *copy = rig_spawn(rig, &snapshot);

	copy->world->v.params.read_only = true;
	rig_give(copy, 1u << member, true);
	world_open(copy->world);
	album_require(copy->world, true);
	rig_destroy(copy);
	rig_snapshot_free(&snapshot);
}

/* A walk that heard of a move any earlier could start again, and still miss the record. */
static void
require_moves_told_when_indexed(struct world *world)
{
	const struct mls_common *common = &world->v.volume->state.blocks->common;
	const uint64_t end_ns = world->v.executor.now + SIM_SECOND;
	uint64_t shuffles = common->shuffles, puts = common->index.puts;

	while (sim_step(&world->v.executor, end_ns)) {
		SIM_REQUIRE(common->shuffles == shuffles || common->index.puts != puts,
			    "walks heard of a move before it was indexed");
		shuffles = common->shuffles;
		puts = common->index.puts;
	}
}

/* Returns how many moves walks were told of. */
static uint64_t
fold_during_resync(const struct setup setup, struct sim_rng *rng)
{
	struct rig *rig = rig_start(&setup, 2, rng);
	struct world *world = rig->world;
	uint64_t moves;

	SIM_REQUIRE(rig_remove(rig, 1, false) == 0, "%s", world->v.error.message);
	take_three(world);
	/*
	 * Later snapshots then have lower slots, so that a fold hands records up past the copying.
	 */
	album_delete(world, album_nth(world->album, 0));
	sim_run_for(&world->v.executor, SIM_SECOND);
	album_take(world, false);
	workload_request(world, MLS_IO_WRITE, 0, 200);
	album_take(world, false);
	workload_request(world, MLS_IO_WRITE, 200, 100);
	workload_request(world, MLS_IO_WRITE, 200, 100);
	SIM_REQUIRE(rig_add(rig, 1, true) == 0, "%s", world->v.error.message);
	sim_run_for(&world->v.executor, sim_below(rng, 200 * setup.latency_ns));
	album_delete(world, album_nth(world->album, sim_between(rng, 1, 2)));
	require_moves_told_when_indexed(world);
	rig_require_current(rig);
	world_flush(world);
	require_member_has_all(rig, 1);
	moves = world->v.volume->state.blocks->common.shuffles;
	album_destroy(world);
	rig_destroy(rig);
	return moves;
}

/* With a small memtable, the fold often waits between planning a move and indexing it. */
void
scenario_snapshot_mirror(struct sim_rng *rng)
{
	uint64_t moves = fold_during_resync(setup_roomy(rng), rng);

	for (unsigned i = 0; i < 4; i++) {
		struct setup setup = setup_roomy(rng);

		setup.tuning.memtable_entries = 32;
		moves += fold_during_resync(setup, rng);
	}
	SIM_REQUIRE(moves > 0, "no fold moved a record");
}

void
scenario_snapshot_lossy_revert(struct sim_rng *rng)
{
	struct setup setup = setup_roomy(rng);
	struct picture *older;
	struct world *world;

	setup.sync_mode = sim_one_in(rng, 4) ? MLS_SYNC_ORDERED : MLS_SYNC_ATOMIC;
	world = world_start(&setup, rng);
	album_create(world);
	workload_request(world, MLS_IO_WRITE, 0, 2);
	older = album_take(world, false);
	workload_request(world, MLS_IO_WRITE, 0, 2);
	album_take(world, false);
	damage_snapshot(world, MLS_ROLE_DATA);
	mls_volume_revert(world->v.volume, older->name, sim_volume_call(&world->v));
	world_expect(world, -EBADMSG, "a revert to a damaged snapshot");
	for (unsigned i = 0; i < 2; i++) {
		struct view view = view_all(world);

		SIM_REQUIRE(views_agree(&view, &older->view) &&
				    view_count_failed(world, &view) == 1 &&
				    sim_volume_unmap(&world->v, 0, 0) == 0,
			    "a damaged block holds up a revert: %s", world->v.executor.last_log);
		view_free(&view);
		world_close(world);
		world_open(world);
	}
	album_destroy(world);
	world_destroy(world);
}
