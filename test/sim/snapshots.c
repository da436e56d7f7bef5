/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots on an honest base. */

#include "sim/album.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "support/pool.h"

/* Hosts change this many blocks, so that a few snapshots fit whatever they do. */
#define SPAN 120u

static struct world *
start(const struct setup *setup, struct sim_rng *rng)
{
	struct world *world = world_create(setup, rng);

	/* Its reserve and journal are the smallest. */
	world->v.params.format_version = sim_one_in(rng, 3) ? 1 : 0;
	world_format(world);
	if (world->v.params.format_version == 1) {
		const struct mls_snapshot_params params = {.name = "early"};

		mls_volume_snapshot(world->v.volume, &params, sim_volume_call(&world->v));
		world_expect(world, -ENOTSUP, "a snapshot at format version 1");
		world->v.params.format_version = 0;
		recovery_reopen(world);
	}
	album_create(world);
	return world;
}

static void
finish(struct world *world)
{
	world->at_crash_point = NULL;
	world_flush(world);
	recovery_crash(world, SIM_TEAR);
	album_require(world, true);
	album_destroy(world);
	world_destroy(world);
}

static struct mls_snapshot_space
space_of(const struct world *world)
{
	struct mls_snapshot_space space;

	mls_volume_get_snapshot_space(world->v.volume, &space);
	return space;
}

static void
await_release(struct world *world)
{
	mls_volume_await_release(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "waiting for deleted snapshots");
}

static struct mix
mix_in_span(struct world *world, unsigned requests, uint64_t first)
{
	struct mix mix = mix_random(world, requests);

	mix.span = sim_one_in(&world->rng, 2) ? SPAN : sim_between(&world->rng, 1, SPAN);
	mix.first = first + sim_below(&world->rng, SPAN - mix.span + 1);
	return mix;
}

struct under_load {
	struct world *world;
	struct picture *picture;
	struct mls_snapshot_params params;
	struct mls_call call;
	uint32_t flush;
	/* The model when the call ended. */
	struct model *model;
	bool done;
};

static void
taken_under_load(void *arg, int status)
{
	struct under_load *taking = arg;

	SIM_REQUIRE(status == 0, "a snapshot gave %d: %s", status, taking->call.error.message);
	model_end(taking->world->model, taking->flush, 0);
	taking->model = model_clone(taking->world->model);
	taking->picture->presence = MUST_BE_THERE;
	taking->done = true;
}

static void
begin_under_load(void *arg)
{
	struct under_load *taking = arg;

	taking->picture = album_add(taking->world->album, false);
	taking->params.name = taking->picture->name;
	taking->call = (struct mls_call){.done = taken_under_load, .arg = taking};
	taking->flush =
		model_begin(taking->world->model, &(struct mls_io){.type = MLS_IO_FLUSH}, 0);
	mls_volume_snapshot(taking->world->v.volume, &taking->params, &taking->call);
}

/* It must hold what a crash may leave after a flush in its place. */
static void
take_under_load(struct world *world, struct mix mix)
{
	struct under_load taking = {.world = world};
	const char *wrong;

	sim_after(&world->v.executor, sim_below(&world->rng, 20 * world->setup.latency_ns),
		  begin_under_load, &taking);
	workload_run(world, mix);
	sim_run_until(&world->v.executor, &taking.done, "a snapshot");
	taking.picture->view = album_view(world, taking.picture->name);
	wrong = model_judge(taking.model, &taking.picture->view, false);
	SIM_REQUIRE(wrong == NULL, "a snapshot is no prefix with all that came before it: %s",
		    wrong);
	model_destroy(taking.model);
	g_tally.snapshots++;
}

static void
grow(struct world *world)
{
	world_flush(world);
	world->v.device.blocks = world->v.device.blocks * 3 / 2 + 500;
	world->identity.growing = true;
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "growth");
	world->identity.size_before = sim_volume_size(&world->v);
	world->identity.growing = false;
	model_grow(world->model, world->identity.size_before);
}

static struct picture *
any_picture(struct world *world)
{
	return album_nth(world->album, sim_below(&world->rng, album_count(world->album)));
}

static void
at_some_points(struct world *world)
{
	if (sim_one_in(&world->rng, 8)) {
		recovery_at_random_points(world);
	}
}

void
scenario_snapshot_life(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	uint64_t first = 0;
	bool grown = false;

	/* Room for the live span, five snapshots of it, a deleted one, and atomic mode. */
	setup.size = SIM_MAX(setup.size, 9 * SPAN);
	world = start(&setup, rng);
	world->at_crash_point = at_some_points;
	for (unsigned round = 0; round < 40; round++) {
		const unsigned count = album_count(world->album);
		const unsigned action = sim_below(rng, 16);

		if (count == 5 || (count > 0 && action < 3)) {
			album_delete(world, any_picture(world));
		} else if (action < 6 && !world->model->atomic) {
			take_under_load(world, mix_in_span(world, 60, first));
		} else if (action < 10) {
			album_take(world, sim_one_in(rng, 4));
		} else if (action < 12 && count > 0) {
			SIM_REQUIRE(album_revert(world, any_picture(world), false) == 0,
				    "a revert is refused: %s", world->v.error.message);
		} else if (action == 12) {
			world_settle(world);
			world_stir(world);
		} else if (action == 13 && !grown) {
			grow(world);
			grown = true;
			first = world_blocks(world) - SPAN;
		} else if (action == 14) {
			recovery_crash(world, sim_below(rng, SIM_LOSSES));
		} else {
			sim_run_for(&world->v.executor, 2 * SIM_SECOND);
		}
		workload_run(world, mix_in_span(world, 60, first));
		album_require(world, round % 8 == 0);
		if (sim_one_in(rng, 4)) {
			world_check(world);
		}
	}
	finish(world);
}

void
scenario_snapshot_crashes(struct sim_rng *rng)
{
	const struct mix mix = {.requests = 16,
				.depth = 4,
				.writes = 8,
				.unmaps = 2,
				.flushes = 1,
				.max_blocks = 4,
				.span = 40};
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.size = 400;
	world = start(&setup, rng);
	workload_request(world, MLS_IO_WRITE, 0, 24);
	for (unsigned i = 0; i < 4; i++) {
		world->at_crash_point = i < 2 ? recovery_at_every_point : NULL;
		album_take(world, false);
		workload_run(world, mix);
	}
	world->at_crash_point = recovery_at_every_point;
	album_delete(world, album_nth(world->album, sim_between(rng, 1, 3)));
	sim_run_for(&world->v.executor, 2 * SIM_SECOND);
	for (unsigned i = 0; i < 2; i++) {
		world->at_crash_point = NULL;
		workload_run(world, mix);
		SIM_REQUIRE(album_revert(world, album_nth(world->album, 2 - 2 * i), true) == 0,
			    "a revert is refused: %s", world->v.error.message);
		album_require(world, true);
	}
	world->at_crash_point = recovery_at_every_point;
	album_delete(world, album_nth(world->album, 0));
	sim_run_for(&world->v.executor, 2 * SIM_SECOND);
	finish(world);
}

static unsigned g_warnings;
static unsigned g_drops;

static void
count_lines(const char *line)
{
	g_warnings += strstr(line, "snapshots hold") != NULL;
	g_drops += strstr(line, "was dropped") != NULL;
	SIM_REQUIRE(g_drops == 0 || g_warnings > 0, "no warning came before this: %s", line);
}

static void
require_exact_space(struct world *world)
{
	struct view live = view_all(world);
	struct mls_snapshot_space space;
	struct mls_stats stats;
	uint64_t unknown;

	/* A snapshot holds a block only once the write that replaces it has left the buffer. */
	world_flush(world);
	await_release(world);
	space = space_of(world);
	stats = sim_volume_stats(&world->v);
	/* The cleaner may have moved blocks since, whose old places are not yet found dead. */
	unknown = stats.space_live_bytes - stats.space_size_bytes - space.held_bytes;
	SIM_REQUIRE(space.held_bytes == album_blocks(world, &live) * MLS_BLOCK_SIZE &&
			    space.releasing_bytes == 0 && unknown <= stats.space_unsettled_bytes,
		    "the snapshots should hold %" PRIu64 " blocks, not %" PRIu64,
		    album_blocks(world, &live), space.held_bytes / MLS_BLOCK_SIZE);
	view_free(&live);
}

/* Returns the first block whose write was refused, or the volume's size. */
static uint64_t
overwrite_slowly(struct world *world)
{
	uint64_t block = 0;

	while (block + 8 <= world_blocks(world) &&
	       workload_request(world, MLS_IO_WRITE, block, 8) == 0) {
		block += 8;
	}
	return block + 8 <= world_blocks(world) ? block : world_blocks(world);
}

void
scenario_snapshot_space(struct sim_rng *rng)
{
	const struct mls_snapshot_params one_more = {.name = "more"};
	struct setup setup = setup_random(rng);
	struct picture *kept;
	struct world *world;

	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.block_size = MLS_BLOCK_SIZE;
	world = start(&setup, rng);
	workload_fill(world);
	for (unsigned i = 0; i < MLS_MAX_SNAPSHOTS; i++) {
		album_take(world, false);
		workload_run(world, (struct mix){.requests = 2, .writes = 1, .span = 60});
	}
	mls_volume_snapshot(world->v.volume, &one_more, sim_volume_call(&world->v));
	world_expect(world, -EMLINK, "a snapshot past the limit");
	require_exact_space(world);
	for (unsigned i = 0; i < 8; i++) {
		album_delete(world, any_picture(world));
	}
	recovery_crash(world, SIM_TEAR);
	require_exact_space(world);
	SIM_REQUIRE(!space_of(world).low, "a little held space counts as much");

	g_warnings = g_drops = 0;
	world->v.executor.on_log = count_lines;
	world->album->tight = true;
	overwrite_slowly(world);
	SIM_REQUIRE(album_note_drops(world) == 24 && g_drops == 24 && space_of(world).dropped == 24,
		    "%u snapshots were dropped aloud, not all 24", g_drops);
	world->v.executor.on_log = NULL;

	kept = album_take(world, true);
	world->may_run_out = true;
	SIM_REQUIRE(overwrite_slowly(world) < world_blocks(world) && space_of(world).low,
		    "a kept snapshot was overwritten in full");
	SIM_REQUIRE(space_of(world).held_bytes >= (sim_volume_stats(&world->v).space_data_bytes -
						   sim_volume_size(&world->v)) /
							  4 * 3,
		    "writes fail with room left");
	workload_churn(world, 100);
	world_flush(world);
	recovery_reopen(world);
	album_require(world, true);
	world->may_run_out = false;
	mls_volume_keep_snapshot(world->v.volume, kept->name, false, sim_volume_call(&world->v));
	kept->keep = false;
	world_expect(world, 0, "letting a snapshot go");
	workload_fill(world);
	album_note_drops(world);
	require_exact_space(world);
	finish(world);
}

/* Each snapshot gets a record of holes for every part of the volume, and many old records. */
static void
crowd_index(struct world *world)
{
	const uint64_t blocks = world_blocks(world);

	for (uint64_t block = sim_below(&world->rng, 64); block < blocks; block += 64) {
		workload_request(world, MLS_IO_WRITE, block, 1);
	}
	if (sim_one_in(&world->rng, 4)) {
		workload_request(world, MLS_IO_UNMAP, 0, sim_between(&world->rng, 1, blocks));
	}
}

void
scenario_snapshot_pressure(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.spare_percent = sim_one_in(rng, 3) ? 50 : setup.spare_percent;
	world = start(&setup, rng);
	world->album->tight = true;
	world->may_run_out = world->model->atomic;
	workload_fill(world);
	world->at_crash_point = at_some_points;
	for (unsigned round = 0; round < 24; round++) {
		album_take(world, false);
		if (sim_one_in(rng, 6)) {
			world->at_crash_point = NULL;
			workload_fill(world);
			world->at_crash_point = at_some_points;
		} else if (sim_one_in(rng, 2)) {
			crowd_index(world);
		} else {
			workload_run(world, mix_random(world, 80));
		}
		album_note_drops(world);
		if (sim_one_in(rng, 8)) {
			world_stir(world);
		}
		if (album_count(world->album) > 0 && sim_one_in(rng, 8)) {
			const int status = album_revert(world, any_picture(world), false);

			SIM_REQUIRE(status == 0 || status == -ENOSPC || status == -ENOENT,
				    "a revert gave %d: %s", status, world->v.error.message);
			album_note_drops(world);
		}
	}
	finish(world);
}

void
scenario_snapshot_rekey(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.block_size = MLS_BLOCK_SIZE;
	world = start(&setup, rng);
	workload_fill(world);
	/* Each open makes a key. The first of these is soon needed by a snapshot alone. */
	for (unsigned i = 0; i < 4; i++) {
		recovery_reopen(world);
		workload_request(world, MLS_IO_WRITE, i, 20 + i);
		album_take(world, false);
		workload_request(world, MLS_IO_WRITE, 0, 30);
	}
	recovery_reopen(world);
	require_exact_space(world);
	album_require(world, true);

	world->at_crash_point = at_some_points;
	mls_volume_rekey_to(world->v.volume, &world->v.key, 1, sim_below(rng, 3),
			    world_any_cipher(world), sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	album_delete(world, any_picture(world));
	world_settle(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).rekey_status == MLS_WORK_CLEAN,
		    "snapshots hold up a rekey: %s", world->v.executor.last_log);
	require_exact_space(world);
	finish(world);
}

#define THIN_SPAN 2000u

static void
write_thin_span(struct world *world)
{
	for (uint64_t block = 0; block < THIN_SPAN; block += 20) {
		workload_request(world, MLS_IO_WRITE, block, 20);
		if (world->model->atomic) {
			world_flush(world);
		}
	}
}

static void
require_live(struct world *world, const struct picture *picture)
{
	struct view view = view_all(world);

	SIM_REQUIRE(views_agree(&view, &picture->view), "the volume does not show %s",
		    picture->name);
	view_free(&view);
	album_require(world, true);
}

/* The revert has begun, and a neighbour takes the storage that it had set aside. */
static void
lose_pool_in_revert(struct world *world, struct sim_pool *pool, const struct picture *picture)
{
	const uint64_t written = sim_volume_stats(&world->v).host_write_bytes;

	mls_volume_revert(world->v.volume, picture->name, sim_volume_call(&world->v));
	while (sim_volume_stats(&world->v).host_write_bytes == written) {
		SIM_REQUIRE(!world->v.waiter.done, "no revert: %s", world->v.error.message);
		sim_step(&world->v.executor, SIM_FOREVER);
	}
	pool->crashing = true;
	sim_volume_crash(&world->v, SIM_LOSE_NONE);
	pool->capacity = pool->used;
	pool->greedy = true;
	world_open(world);
}

void
scenario_snapshot_thin(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct picture *older, *newer;
	struct sim_pool pool;
	struct world *world;

	setup.size = 4 * THIN_SPAN;
	setup.block_size = MLS_BLOCK_SIZE;
	setup.no_unmap = false;
	setup.tuning.memtable_entries *= 8;
	setup.tuning.table_leaves *= 4;
	setup.tuning.merkle_fanout = 85;
	setup.tuning.key_blocks = 0;
	world = world_create(&setup, rng);
	sim_pool_init(&pool, &world->v, 64, sim_one_in(rng, 3), world->setup.blocks);
	world_format(world);
	album_create(world);
	write_thin_span(world);
	older = album_take(world, false);
	write_thin_span(world);
	newer = album_take(world, sim_one_in(rng, 2));
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);

	world->base_may_be_full = true;
	pool.capacity = pool.used;
	SIM_REQUIRE(album_revert(world, older, false) == -ENOSPC, "a revert fits an empty pool: %s",
		    world->v.executor.last_log);
	album_require(world, true);

	pool.capacity = SIM_FOREVER;
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	lose_pool_in_revert(world, &pool, older);
	require_live(world, older);
	SIM_REQUIRE(sim_volume_unmap(&world->v, 0, 0) == -EROFS, "a revert ends with no room");
	mls_volume_delete_snapshot(world->v.volume, older->name, sim_volume_call(&world->v));
	world_expect(world, -EBUSY, "deleting the snapshot of a revert");
	album_delete(world, newer);
	pool.greedy = false;
	world_close(world);
	world_open(world);
	require_live(world, older);
	SIM_REQUIRE(sim_volume_unmap(&world->v, 0, 0) == 0, "the revert has not ended");
	world_check(world);
	album_destroy(world);
	world_destroy(world);
	sim_pool_fini(&pool);
}
