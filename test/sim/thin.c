/* SPDX-License-Identifier: BSD-3-Clause */

/* Bases that take their storage from a pool, and holes. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/workload.h"
#include "support/pool.h"

#define SIZE_BLOCKS 8000u

struct thin_world {
	struct world *world;
	struct sim_pool pool;
	/* What the volume may take beyond twice its data. */
	uint64_t constant;
};

static struct mls_stats
stats_of(const struct thin_world *thin)
{
	return sim_volume_stats(&thin->world->v);
}

static void
idle(struct thin_world *thin)
{
	sim_run_for(&thin->world->v.executor, 5 * SIM_SECOND);
}

/* Units below a segment, above one, and that do not line up with any. */
static void
start(struct thin_world *thin, struct setup setup, struct sim_rng *rng)
{
	static const uint32_t units[] = {1, 16, 64, 128, 256, 24, 200};
	struct world *world;

	setup.size = SIZE_BLOCKS;
	setup.tuning.memtable_entries *= 8;
	setup.tuning.table_leaves *= 4;
	setup.tuning.merkle_fanout = 85;
	setup.tuning.key_blocks = 0;
	world = thin->world = world_create(&setup, rng);
	sim_pool_init(&thin->pool, &world->v, units[sim_below(rng, SIM_COUNT(units))],
		      sim_one_in(rng, 3), 2 * world->setup.blocks);
	world_format(world);
	idle(thin);
	/* The slack, the index with its headroom, the journal, and the edges of the areas. */
	thin->constant = 1500 + 9 * stats_of(thin).thin_grain_bytes / MLS_BLOCK_SIZE;
}

static struct setup
setup_that_shrinks(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);

	setup.no_unmap = setup.no_cleaner = false;
	setup.block_size = MLS_BLOCK_SIZE;
	return setup;
}

static void
finish(struct thin_world *thin)
{
	world_check(thin->world);
	recovery_reopen(thin->world);
	world_destroy(thin->world);
	sim_pool_fini(&thin->pool);
}

static void
crash(struct thin_world *thin, enum sim_loss loss)
{
	thin->pool.crashing = true;
	recovery_crash(thin->world, loss);
}

static void
require_small(const struct thin_world *thin, uint64_t used, uint64_t live, const char *when)
{
	SIM_REQUIRE(used <= 2 * live + thin->constant,
		    "%s, %" PRIu64 " live blocks take %" PRIu64 " of a base with units of %u", when,
		    live, used, thin->pool.base.unit_blocks);
}

/* Returns how many blocks were written before the first failure. */
static uint64_t
write_run(struct thin_world *thin, uint64_t first, uint64_t count)
{
	uint64_t done = 0;

	while (done < count && workload_request(thin->world, MLS_IO_WRITE, first + done,
						SIM_MIN(count - done, 20)) == 0) {
		done += SIM_MIN(count - done, 20);
	}
	return done;
}

static void
overwrite(struct thin_world *thin, uint64_t span, unsigned requests, unsigned flushes)
{
	workload_run(thin->world, (struct mix){.requests = requests,
					       .depth = 16,
					       .reads = 5,
					       .writes = 100,
					       .flushes = flushes,
					       .max_blocks = 8,
					       .span = span});
}

/* The most blocks that a commit has held beyond the live ones. */
static uint64_t g_most_held;

static void
note_held(struct world *world)
{
	g_most_held = SIM_MAX(g_most_held,
			      sim_volume_stats(&world->v).space_stale_bytes / MLS_BLOCK_SIZE);
}

void
scenario_thin_load(struct sim_rng *rng)
{
	const uint64_t live = sim_between(rng, 20, 1000);
	struct thin_world thin;

	start(&thin, setup_random(rng), rng);
	write_run(&thin, 0, live);
	/* In atomic mode the last flush is kept too, with the dead blocks that it had not found. */
	g_most_held = 0;
	thin.world->at_crash_point = thin.world->model->atomic ? note_held : NULL;
	overwrite(&thin, live, 3000, sim_below(rng, 3));
	thin.world->at_crash_point = NULL;
	require_small(&thin, thin.pool.peak, live + g_most_held, "under load");
	finish(&thin);
}

void
scenario_thin_shrinks(struct sim_rng *rng)
{
	const uint64_t written = 6000, hot = 50, stride = 40, kept = 4;
	const uint64_t live = hot + written / stride * kept;
	struct thin_world thin;

	start(&thin, setup_that_shrinks(rng), rng);
	write_run(&thin, 0, hot + written);
	world_flush(thin.world);
	SIM_REQUIRE(thin.pool.used > written, "the pool does not count");

	/* No grain falls free by itself, and the volume is never quiet. */
	for (uint64_t at = hot; at < hot + written; at += stride) {
		workload_request(thin.world, MLS_IO_UNMAP, at + kept, stride - kept);
	}
	for (unsigned round = 0; round < 300 && thin.pool.used > 2 * live + thin.constant;
	     round++) {
		overwrite(&thin, hot, 10, 0);
		world_flush(thin.world);
		sim_run_for(&thin.world->v.executor, 100 * SIM_MS);
		if (round < 10 && sim_one_in(rng, 4)) {
			recovery_try(thin.world, sim_below(rng, SIM_LOSSES));
		}
	}
	require_small(&thin, thin.pool.used, live, "after scattered unmaps");
	workload_request(thin.world, MLS_IO_READ, 0, hot + written);

	/* In atomic mode the last flush still needs these blocks, however long the wait. */
	recovery_reopen(thin.world);
	workload_request(thin.world, MLS_IO_UNMAP, 0, hot + written);
	idle(&thin);
	recovery_try(thin.world, SIM_LOSE_NONE);
	world_flush(thin.world);

	/* The base hears of none of this before the crash. */
	write_run(&thin, 0, written);
	thin.pool.crashing = true;
	workload_request(thin.world, MLS_IO_UNMAP, 0, world_blocks(thin.world));
	world_flush(thin.world);
	crash(&thin, SIM_TEAR);
	idle(&thin);
	require_small(&thin, thin.pool.used, 0, "after a crash");
	finish(&thin);
}

static void
expect_refusals(struct world *world)
{
	world->base_may_be_full = true;
	world->model->failures_expected = true;
}

static void
require_state(const struct thin_world *thin, enum mls_state state)
{
	SIM_REQUIRE(stats_of(thin).state == state, "the volume is %s, not %s: %s",
		    mls_state_name(stats_of(thin).state), mls_state_name(state),
		    stats_of(thin).last_error.message);
}

/* Returns the blocks that fit. */
static uint64_t
fill_pool(struct thin_world *thin, uint64_t first)
{
	uint64_t written = write_run(thin, first, SIZE_BLOCKS - first);

	SIM_REQUIRE(first + written < SIZE_BLOCKS, "the pool never ran out");
	require_state(thin, MLS_STATE_FULL);
	world_flush(thin->world);
	recovery_try(thin->world, SIM_LOSE_ALL);
	return first + written;
}

void
scenario_thin_runs_out(struct sim_rng *rng)
{
	struct thin_world thin;
	uint64_t end;

	start(&thin, setup_that_shrinks(rng), rng);
	expect_refusals(thin.world);
	thin.pool.capacity = thin.pool.used + sim_between(rng, 600, 1500);
	end = fill_pool(&thin, 0);
	if (sim_one_in(rng, 2)) {
		crash(&thin, SIM_TEAR);
		expect_refusals(thin.world);
		end = fill_pool(&thin, end);
	}

	/* A file system must be able to write its journal in order to delete a file. */
	for (unsigned round = 0; round < 30; round++) {
		SIM_REQUIRE(write_run(&thin, sim_below(rng, end - 16), 16) == 16,
			    "a full pool refuses an overwrite");
		world_flush(thin.world);
	}
	require_state(&thin, MLS_STATE_FULL);

	thin.pool.capacity += 2 * thin.constant / 3;
	SIM_REQUIRE(write_run(&thin, end, 200) == 200, "a pool that has grown refuses a write");
	end = fill_pool(&thin, end + 200);

	thin.pool.greedy = sim_one_in(rng, 2);
	SIM_REQUIRE(workload_request(thin.world, MLS_IO_UNMAP, 0, end) == 0,
		    "a full pool refuses an unmap");
	world_flush(thin.world);
	SIM_REQUIRE(write_run(&thin, end, 40) == 40, "an unmap made no room");
	thin.pool.capacity += thin.pool.greedy ? thin.constant : 0;
	thin.pool.greedy = false;
	idle(&thin);
	require_state(&thin, MLS_STATE_ONLINE);
	finish(&thin);
}

static void
grow(struct world *world, uint64_t blocks)
{
	world->v.device.blocks += blocks;
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "growth");
	world->identity.size_before = sim_volume_size(&world->v);
	model_grow(world->model, world->identity.size_before);
}

void
scenario_thin_churn(struct sim_rng *rng)
{
	struct thin_world thin;

	start(&thin, setup_random(rng), rng);
	for (unsigned round = 0; round < 5; round++) {
		expect_refusals(thin.world);
		thin.pool.capacity = SIM_FOREVER;
		if (round == 2) {
			grow(thin.world, sim_between(rng, 2000, 4000));
		} else if (sim_one_in(rng, 2)) {
			world_stir(thin.world);
		}
		thin.pool.capacity = thin.pool.used + sim_below(rng, 600);
		thin.pool.greedy = sim_one_in(rng, 4);
		workload_churn(thin.world, 400);
		recovery_try(thin.world, sim_below(rng, SIM_LOSSES));
		if (sim_one_in(rng, 2)) {
			crash(&thin, sim_below(rng, SIM_LOSSES));
		}
		thin.pool.capacity = SIM_FOREVER;
		thin.pool.greedy = false;
		world_flush(thin.world);
		world_settle(thin.world);
	}
	finish(&thin);
}

struct seek {
	struct mls_io io;
	struct sim_waiter waiter;
};

static void
seek_done(struct mls_io *io, int status)
{
	sim_wake(&SIM_OWNER(io, struct seek, io)->waiter, status);
}

static uint64_t
seek(struct world *world, enum mls_io_type type, uint64_t block)
{
	struct seek seek = {
		.io = {.type = type, .offset = block * MLS_BLOCK_SIZE, .done = seek_done}};

	mls_channel_submit(sim_volume_channel(&world->v, sim_below(&world->rng, SIM_CHANNELS)),
			   &seek.io);
	SIM_REQUIRE(sim_wait(&world->v.executor, &seek.waiter, "a seek") == 0, "a seek failed");
	return seek.io.offset / MLS_BLOCK_SIZE;
}

void
scenario_seeks(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	uint64_t blocks;
	bool *mapped;

	setup.size = 6000;
	setup.tuning.memtable_entries *= 8;
	setup.tuning.key_blocks = 0;
	world = world_start(&setup, rng);
	blocks = world_blocks(world);
	mapped = sim_alloc(blocks);
	for (unsigned round = 0; round < 40; round++) {
		const bool writes = !sim_one_in(rng, 3);
		const uint64_t count = sim_between(rng, 1, sim_one_in(rng, 4) ? 700 : 4);
		const uint64_t first = sim_one_in(rng, 8) ? blocks - count : sim_below(rng, 1500);

		/* Leaves a run of data for the change to outdate. */
		seek(world, MLS_IO_SEEK_HOLE, first);
		workload_request(world, writes ? MLS_IO_WRITE : MLS_IO_UNMAP, first, count);
		memset(mapped + first, writes, count);
		for (unsigned i = 0; i < 6; i++) {
			const uint64_t from = i < 2 ? first : sim_below(rng, i < 4 ? 2000 : blocks);
			const bool for_data = i % 2 == 0;
			const uint64_t found =
				seek(world, for_data ? MLS_IO_SEEK_DATA : MLS_IO_SEEK_HOLE, from);
			uint64_t right = from;

			while (right < blocks && mapped[right] != for_data) {
				right++;
			}
			SIM_REQUIRE(found == right,
				    "a seek from %" PRIu64 " found %" PRIu64 ", not %" PRIu64, from,
				    found, right);
		}
		world_flush(world);
	}
	free(mapped);
	world_destroy(world);
}
