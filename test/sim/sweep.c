/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Destroys the 64 KiB from each written block of an image, one window at a time. With `--sample`
 * above 1, only some windows are tried.
 */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/window.h"
#include "sim/workload.h"

#define RUN_BLOCKS 64u
#define SAMPLED_WINDOWS 128u
#define NOWHERE UINT64_MAX

struct image {
	struct world *world;
	struct snapshot snapshot;
	struct mls_geometry geometry;
	uint64_t size;
	/* What the volume holds, and for each logical block where its data lies. */
	uint8_t *contents;
	uint64_t *places;
};

static bool
is_data(const struct mls_geometry *geometry, uint64_t block)
{
	for (uint32_t i = 0; i < geometry->region_count; i++) {
		const struct mls_region *region = &geometry->regions[i];

		if (block - region->data_start <
		    (uint64_t)region->segment_count * region->segment_blocks) {
			return true;
		}
	}
	return false;
}

struct watch {
	const struct mls_geometry *geometry;
	uint64_t *place;
};

static void
note_data_read(void *arg, const struct mls_device_request *request)
{
	struct watch *watch = arg;

	if (is_data(watch->geometry, request->block)) {
		*watch->place = request->block;
	}
}

/* Finds each block's place by what the base is asked for, and so owes nothing to the index. */
static void
survey(struct image *image)
{
	struct world *reader = world_spawn(image->world, &image->snapshot);
	struct watch watch = {&image->geometry, NULL};
	struct view view;

	reader->v.params.read_only = true;
	world_open(reader);
	view = view_all(reader);
	view_require_flushed(reader, &view);
	view_free(&view);
	image->geometry = *world_geometry(reader);
	image->size = image->geometry.size;
	image->contents = sim_alloc(image->size * MLS_BLOCK_SIZE);
	image->places = sim_alloc(image->size * sizeof(*image->places));
	reader->v.device.on_submit = note_data_read;
	reader->v.device.on_end = NULL;
	reader->v.device.hook_arg = &watch;
	for (uint64_t block = 0; block < image->size; block++) {
		watch.place = &image->places[block];
		*watch.place = NOWHERE;
		SIM_REQUIRE(sim_volume_read(&reader->v, block * MLS_BLOCK_SIZE,
					    image->contents + block * MLS_BLOCK_SIZE,
					    MLS_BLOCK_SIZE) == 0,
			    "a sound image cannot be read");
	}
	world_destroy(reader);
}

static bool
lay_in_window(const struct image *image, uint64_t block, uint64_t window)
{
	return image->places[block] - window < WINDOW_BLOCKS;
}

static void
require_run(struct world *victim, const struct image *image, uint64_t window, uint64_t first,
	    uint64_t count)
{
	static uint8_t found[RUN_BLOCKS * MLS_BLOCK_SIZE];
	const uint64_t offset = first * MLS_BLOCK_SIZE, len = count * MLS_BLOCK_SIZE;

	if (sim_volume_read(&victim->v, offset, found, len) == 0) {
		SIM_REQUIRE(memcmp(found, image->contents + offset, len) == 0,
			    "the window at %" PRIu64 " changed a block from %" PRIu64, window,
			    first);
	} else {
		SIM_REQUIRE(count == 1 && lay_in_window(image, first, window),
			    "the window at %" PRIu64 " cost a block from %" PRIu64
			    " that lay elsewhere",
			    window, first);
	}
}

/* Reads all blocks; or only those that lay in the window, each with some that follow it. */
static void
require_contained(struct world *victim, const struct image *image, uint64_t window, bool all)
{
	bool near = false;

	for (uint64_t block = 0, count; block < image->size; block += count) {
		const bool hit = lay_in_window(image, block, window);

		count = 1;
		while (!hit && count < (all ? RUN_BLOCKS : 2) && block + count < image->size &&
		       !lay_in_window(image, block + count, window)) {
			count++;
		}
		if (all || hit || near) {
			require_run(victim, image, window, block, count);
		}
		near = hit;
	}
}

/* Whatever the reads have met is sound on the base afterwards, with no scrub. */
static void
require_repaired(struct world *victim, const struct image *image, uint64_t window)
{
	struct mls_stats stats;

	sim_run_for(&victim->v.executor, 2 * SIM_SECOND);
	world_check(victim);
	sim_run_for(&victim->v.executor, 2 * SIM_SECOND);
	stats = sim_volume_stats(&victim->v);
	SIM_REQUIRE(stats.state == MLS_STATE_ONLINE && stats.index_rebuilds == 0,
		    "after the window at %" PRIu64 ": %s", window, stats.last_error.message);
	sim_volume_crash(&victim->v, SIM_LOSE_ALL);
	sim_device_clear_faults(&victim->v.device);
	victim->v.params.read_only = true;
	world_open(victim);
	require_contained(victim, image, window, true);
	SIM_REQUIRE(sim_volume_stats(&victim->v).failed_metadata_checks == 0,
		    "metadata in the window at %" PRIu64 " was not written anew", window);
}

static void
try_window(const struct image *image, uint64_t window)
{
	const bool only_data = is_data(&image->geometry, window) &&
			       is_data(&image->geometry, window + WINDOW_BLOCKS - 1);
	struct world *victim = world_spawn(image->world, &image->snapshot);

	victim->conduct = CONDUCT_HOSTILE;
	/* The cleaner would move blocks into the window, where the base may still fail reads. */
	victim->v.params.no_cleaner = true;
	victim->v.params.placement = MLS_PLACEMENT_GAPS;
	victim->v.params.read_only = only_data || sim_one_in(&victim->rng, 4);
	window_destroy(victim, window);
	world_open(victim);
	require_contained(victim, image, window, !only_data);
	if (!victim->v.params.read_only && victim->v.device.fault_count == 0) {
		require_repaired(victim, image, window);
	}
	world_destroy(victim);
}

static void
sweep(struct world *world, bool killed)
{
	struct image image = {.world = world};
	uint64_t written[2] = {0};

	world_flush(world);
	if (killed) {
		workload_run(world, (struct mix){.requests = 40, .writes = 1, .max_blocks = 8});
		/* Then both copies of the journal are alike, so either gives the same commit. */
		while (world->v.device.in_flight > 0) {
			sim_run_for(&world->v.executor, 50 * SIM_US);
		}
	} else {
		world_close(world);
	}
	image.snapshot = world_snapshot(world, SIM_LOSE_NONE);
	survey(&image);
	for (uint64_t block = 0; block < image.snapshot.blocks; block++) {
		written[is_data(&image.geometry, block)] +=
			!!sim_image_get(&image.snapshot.image, block);
	}
	for (uint64_t block = 0; block < image.snapshot.blocks; block++) {
		const uint64_t odds = written[is_data(&image.geometry, block)] * g_full_view_odds /
				      SAMPLED_WINDOWS;

		if (sim_image_get(&image.snapshot.image, block) &&
		    (g_full_view_odds == 1 || sim_one_in(&world->rng, odds + 1))) {
			try_window(&image, block);
		}
	}
	free(image.contents);
	free(image.places);
	snapshot_free(&image.snapshot);
	if (!killed) {
		world_open(world);
	}
}

static void
age_and_sweep(struct world *world)
{
	workload_fill(world);
	workload_churn(world, 1500);
	sweep(world, true);
	workload_churn(world, 300);
	sweep(world, false);
	world_destroy(world);
}

void
scenario_sweep(struct sim_rng *rng)
{
	struct setup setup = setup_long_logs(rng);
	struct world *world;

	/* Enough keys and epochs for their logs to have blocks on the base. */
	setup.tuning.data_keys = 256;
	setup.tuning.lineage_epochs = 2048;
	world = world_start(&setup, rng);
	for (unsigned i = 0; i < 180; i++) {
		workload_request(world, MLS_IO_WRITE, i, 1);
		world_flush(world);
		world_close(world);
		world_open(world);
	}
	if (sim_one_in(rng, 2)) {
		workload_fill(world);
		world_grow_by(world, sim_between(rng, 1000, 2000));
	}
	age_and_sweep(world);
}

void
scenario_sweep_smallest(struct sim_rng *rng)
{
	struct setup setup = setup_plain();

	/* The simulator cannot follow the huge pages of a larger cache. */
	setup.tuning = (struct mls_tuning){.cache_pages = 448};
	setup.blocks = MLS_MIN_BASE_BYTES / MLS_BLOCK_SIZE;
	age_and_sweep(world_start(&setup, rng));
}
