/* SPDX-License-Identifier: BSD-3-Clause */

/* Damage that nothing makes up for: it is kept until it passes, is overwritten, or is given up. */

#include "l3_block/parts.h"
#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "volume/volume.h"

#define CASES 4u
#define LEAF_RECORDS (MLS_BLOCK_SIZE / MLS_RECORD_SIZE)
#define STRIDE 32u

struct casualty {
	struct world *world;
	/* The base before the damage, and just after. */
	struct snapshot sound;
	struct snapshot damaged;
	/* What could be read then. */
	struct view view;
};

/* An open volume, of which a data block or two, or a leaf or two, have been destroyed. */
static void
prepare(struct casualty *casualty, struct sim_rng *rng, enum mls_role role)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	struct layout layout;

	setup.sync_mode = MLS_SYNC_ORDERED;
	/* Damage keeps old keys in use, and a rekey is refused when there are too many. */
	setup.tuning.data_keys = 0;
	world = casualty->world = world_start(&setup, rng);
	workload_fill(world);
	workload_churn(world, 300);
	workload_fill(world);
	world_close(world);
	casualty->sound = world_snapshot(world, SIM_LOSE_NONE);
	layout = layout_of_snapshot(world, &casualty->sound);
	world->conduct = CONDUCT_HOSTILE;
	world->model->failures_expected = true;
	world->v.params.read_only = true;
	for (unsigned i = 0;; i++) {
		SIM_REQUIRE(i < 200, "no damage is ever noticed");
		g_tally.tamper_cases++;
		layout_destroy(world, layout_pick(&layout, role, rng));
		world_open(world);
		casualty->view = view_all(world);
		world_close(world);
		if (view_count_failed(world, &casualty->view) > 0 && !sim_one_in(rng, 3)) {
			break;
		}
		view_free(&casualty->view);
	}
	layout_free(&layout);
	casualty->damaged = world_snapshot(world, SIM_LOSE_NONE);
	world->v.params.read_only = false;
	world_open(world);
}

static void
release(struct casualty *casualty)
{
	view_free(&casualty->view);
	snapshot_free(&casualty->sound);
	snapshot_free(&casualty->damaged);
	world_destroy(casualty->world);
}

/* Puts right each destroyed block that the volume has not written over. */
static void
undo_damage(struct casualty *casualty)
{
	struct sim_device *device = &casualty->world->v.device;

	for (uint64_t block = 0; block < device->blocks; block++) {
		const struct sim_page *sound = sim_image_get(&casualty->sound.image, block);
		const struct sim_page *damaged = sim_image_get(&casualty->damaged.image, block);

		if (sound != damaged && sim_image_get(&device->image, block) == damaged) {
			sim_device_poke(device, block, sound->bytes);
		}
	}
}

static void
require_listed_exactly(struct casualty *casualty)
{
	static struct mls_range ranges[MLS_DAMAGE_RANGES];
	struct world *world = casualty->world;
	size_t count = mls_volume_get_damage(world->v.volume, ranges, SIM_COUNT(ranges));
	uint64_t listed = 0;

	for (size_t i = 0; i < count; i++) {
		for (uint64_t at = 0; at < ranges[i].length; at += MLS_BLOCK_SIZE, listed++) {
			uint64_t block = (ranges[i].offset + at) / MLS_BLOCK_SIZE;

			SIM_REQUIRE(view_block_failed(world, &casualty->view, block),
				    "block %" PRIu64 " reads, and is listed as damaged", block);
		}
	}
	SIM_REQUIRE(listed == view_count_failed(world, &casualty->view),
		    "%" PRIu64 " blocks fail, and %" PRIu64 " are listed",
		    view_count_failed(world, &casualty->view), listed);
}

/* A second scrub must go on listing the damage while it looks at it again. */
static void
scrub_twice(struct casualty *casualty)
{
	struct world *world = casualty->world;

	world_scrub(world);
	mls_volume_scrub_start(world->v.volume, 4);
	do {
		require_listed_exactly(casualty);
		sim_run_for(&world->v.executor, 10 * SIM_MS);
	} while (sim_volume_stats(&world->v).scrub_running);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_status == MLS_WORK_DAMAGED,
		    "a scrub that found damage does not say so");
}

/* Leaves a rekey waiting, and has compaction meet the damage too. Writes may fail from then on. */
static void
work_around_damage(struct casualty *casualty)
{
	struct world *world = casualty->world;
	int status = 0;

	mls_volume_rekey(world->v.volume, &world->v.key, 1, 0, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	for (unsigned i = 0; i < 600 && status == 0; i++) {
		uint64_t block = sim_below(&world->rng, world_blocks(world));

		if (!view_block_failed(world, &casualty->view, block)) {
			status = workload_request(world, MLS_IO_WRITE, block, 1);
		}
	}
	SIM_REQUIRE(world_flush(world) == 0, "a flush beside damage failed");
	sim_run_for(&world->v.executor, 200 * SIM_SECOND);
	SIM_REQUIRE(sim_volume_stats(&world->v).rekey_status == MLS_WORK_WAITING,
		    "a rekey does not wait for what it cannot read");
}

static void
require_no_more_lost(struct casualty *casualty)
{
	struct world *world = casualty->world;
	struct view view = view_all(world);

	view_require_current(world, &view);
	for (uint64_t block = 0; block < world_blocks(world); block++) {
		SIM_REQUIRE(view_block_failed(world, &view, block) ==
				    view_block_failed(world, &casualty->view, block),
			    "block %" PRIu64 " %s, unlike just after the damage", block,
			    view_block_failed(world, &view, block) ? "fails" : "reads");
	}
	view_free(&view);
}

/* The rekey ends, every block reads, and no space has leaked. */
static void
require_recovered(struct world *world)
{
	struct view view;

	sim_run_for(&world->v.executor, 61 * SIM_SECOND);
	world_settle(world);
	world->conduct = CONDUCT_HONEST;
	view = view_all(world);
	view_require_current(world, &view);
	view_free(&view);
	world_scrub(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_status == MLS_WORK_CLEAN,
		    "a scrub is not clean after the damage has gone: %s",
		    world->v.executor.last_log);
	workload_fill(world);
	recovery_reopen(world);
}

void
scenario_damage_passes(struct sim_rng *rng)
{
	for (unsigned i = 0; i < CASES; i++) {
		struct casualty casualty;

		prepare(&casualty, rng, i % 2 ? MLS_ROLE_DATA : MLS_ROLE_LBT);
		scrub_twice(&casualty);
		work_around_damage(&casualty);
		require_no_more_lost(&casualty);
		if (sim_one_in(rng, 2)) {
			sim_volume_crash(&casualty.world->v, SIM_TEAR);
			world_open(casualty.world);
		}
		undo_damage(&casualty);
		require_recovered(casualty.world);
		release(&casualty);
	}
}

/* The longest range in which every block reads. */
static struct mix
mix_beside_damage(const struct casualty *casualty)
{
	struct mix mix = {.requests = 600, .depth = 16, .writes = 3, .unmaps = 1, .max_blocks = 16};

	for (uint64_t block = 0, first = 0; block < world_blocks(casualty->world); block++) {
		if (view_block_failed(casualty->world, &casualty->view, block)) {
			first = block + 1;
		} else if (block + 1 - first > mix.span) {
			mix.first = first;
			mix.span = block + 1 - first;
		}
	}
	return mix;
}

void
scenario_index_fills_beside_damage(struct sim_rng *rng)
{
	for (unsigned i = 0; i < CASES; i++) {
		struct casualty casualty;
		struct world *world;

		prepare(&casualty, rng, MLS_ROLE_LBT);
		world = casualty.world;
		workload_run(world, mix_beside_damage(&casualty));
		SIM_REQUIRE(world_flush(world) == 0, "acknowledged writes were lost: %s",
			    sim_volume_stats(&world->v).last_error.message);
		require_no_more_lost(&casualty);
		release(&casualty);
	}
}

static void
accept_loss(struct world *world, int status)
{
	mls_volume_accept_loss(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, status, "giving up damage");
}

/* A crash leaves each block as readable as it was, whether or not the loss is on record yet. */
static void
at_loss_point(struct world *world)
{
	const struct casualty *casualty = world->crash_arg;
	struct snapshot snapshot;
	struct world *copy;
	struct view view;

	if (!sim_one_in(&world->rng, 16)) {
		return;
	}
	g_tally.crash_cases++;
	snapshot = world_snapshot(world, sim_below(&world->rng, SIM_LOSSES));
	copy = world_spawn(world, &snapshot);
	world_open(copy);
	view = view_all(copy);
	view_require_flushed(copy, &view);
	SIM_REQUIRE(view_count_failed(copy, &view) == view_count_failed(world, &casualty->view),
		    "a crash while damage is given up changes what is lost");
	view_free(&view);
	snapshot_free(&snapshot);
	world_destroy(copy);
}

static void
give_up(struct casualty *casualty)
{
	struct world *world = casualty->world;

	mls_volume_scrub_start(world->v.volume, 1);
	accept_loss(world, -EBUSY);
	mls_volume_scrub_start(world->v.volume, 0);
	while (sim_volume_stats(&world->v).scrub_running) {
		sim_run_for(&world->v.executor, 50 * SIM_MS);
	}
	sim_device_add_fault(&world->v.device,
			     (struct sim_fault){SIM_FAULT_SCRAMBLE, SIM_OP(MLS_DEVICE_READ),
						.times = SIM_FOREVER});
	accept_loss(world, -EIO);
	sim_device_clear_faults(&world->v.device);

	world->crash_arg = casualty;
	world->at_crash_point = at_loss_point;
	accept_loss(world, 0);
	world->at_crash_point = NULL;
	world_settle(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).rekey_status == MLS_WORK_DAMAGED,
		    "a rekey that ends without some blocks does not say so");
}

void
scenario_accept_loss(struct sim_rng *rng)
{
	for (unsigned i = 0; i < CASES; i++) {
		enum mls_io_type type = sim_one_in(rng, 2) ? MLS_IO_WRITE : MLS_IO_UNMAP;
		struct casualty casualty;
		struct world *world;

		prepare(&casualty, rng, i % 2 ? MLS_ROLE_DATA : MLS_ROLE_LBT);
		world = casualty.world;
		work_around_damage(&casualty);
		give_up(&casualty);
		require_listed_exactly(&casualty);
		require_no_more_lost(&casualty);
		SIM_REQUIRE(strstr(sim_volume_stats(&world->v).last_error.message, "given up"),
			    "a read of what was given up is explained as: %s",
			    sim_volume_stats(&world->v).last_error.message);
		world_check(world);
		world->conduct = CONDUCT_HONEST;
		for (uint64_t block = 0; block < world_blocks(world); block++) {
			if (view_block_failed(world, &casualty.view, block)) {
				workload_request(world, type, block, 1);
			}
		}
		require_recovered(world);
		release(&casualty);
	}
}

/* Every table ends with both copies of an index block. */
static void
destroy_index_blocks(struct world *world)
{
	const struct mls_store *store = &world->v.volume->store;

	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];

		for (uint64_t back = 1; log->bucket >= MLS_BUCKET_TABLES && back <= 2; back++) {
			uint64_t position = mls_log_position(log, 0, mls_log_blocks(log) - back);
			uint64_t run = 1;

			layout_destroy(world, mls_log_address(log, position, &run));
		}
	}
}

void
scenario_lost_index_blocks(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	struct view view;

	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_start(&setup, rng);
	workload_fill(world);
	workload_churn(world, 300);
	workload_fill(world);
	world_close(world);
	world->v.params.read_only = true;
	world_open(world);
	g_tally.tamper_cases++;
	destroy_index_blocks(world);
	view = view_all(world);
	view_require_current(world, &view);
	view_free(&view);
	world_close(world);

	world->v.params.read_only = false;
	world_open(world);
	world_scrub(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_status == MLS_WORK_CLEAN,
		    "a scrub does not write index blocks anew: %s", world->v.executor.last_log);
	recovery_reopen(world);
	world_destroy(world);
}

/* Returns the place of a leaf that holds nothing but overwrites which lie far apart. */
static uint64_t
overwrite_sparsely(struct world *world)
{
	const struct mls_index *index = &world->v.volume->state.blocks->common.index;

	for (unsigned try = 0;; try++) {
		const uint64_t checkpoints = index->checkpoints;
		const struct mls_level *top;

		SIM_REQUIRE(try < 20, "the overwrites never have a table of their own");
		/* Newer records in the memtable must not hide the whole leaf. */
		for (uint64_t i = 0; i < LEAF_RECORDS || index->checkpoints == checkpoints ||
				     index->active->count >= LEAF_RECORDS / 2;
		     i++) {
			workload_request(world, MLS_IO_WRITE, i % LEAF_RECORDS * STRIDE, 1);
		}
		world_flush(world);
		sim_run_for(&world->v.executor, 5 * SIM_SECOND);
		top = &index->trees[MLS_FAMILY_MAIN].version->levels[1];
		if (top->count > 0 && top->slices[0].first < STRIDE &&
		    top->slices[0].end > LEAF_RECORDS * STRIDE / 2) {
			return top->slices[0].table->log->extents.list[0].start;
		}
	}
}

/* Most blocks in such a leaf's range have their records on the level below, and still read. */
void
scenario_sparse_leaf(struct sim_rng *rng)
{
	struct setup setup = setup_plain();
	struct casualty casualty = {0};
	struct world *world;
	uint64_t leaf, lost;

	setup.size = 6000 + sim_below(rng, 1000);
	setup.tuning.memtable_entries = 256;
	setup.tuning.level_ratio = 8;
	world = casualty.world = world_start(&setup, rng);
	workload_fill(world);
	leaf = overwrite_sparsely(world);
	world_close(world);
	g_tally.tamper_cases++;
	layout_destroy(world, leaf);
	world->conduct = CONDUCT_HOSTILE;
	world->model->failures_expected = true;
	world_open(world);
	casualty.view = view_all(world);
	lost = view_count_failed(world, &casualty.view);
	SIM_REQUIRE(lost > 0 && lost < 2 * LEAF_RECORDS, "a leaf costs %" PRIu64 " blocks", lost);

	world_scrub(world);
	require_no_more_lost(&casualty);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_unrepaired_blocks > 0,
		    "a scrub does not count the leaf that it could not mend");
	accept_loss(world, 0);
	world_scrub(world);
	require_no_more_lost(&casualty);
	require_listed_exactly(&casualty);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_unrepaired_blocks == 0,
		    "a leaf that was given up is still in the index");
	view_free(&casualty.view);
	world_destroy(world);
}
