/* SPDX-License-Identifier: BSD-3-Clause */

/* Writes that are acknowledged before the base has them, and threads that stop polling. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

/* The blocks at the start of the volume that the stalled thread changes, and the others do not. */
#define STALLED_SPAN 24u

static struct world *
start_buffered(struct sim_rng *rng, enum mls_sync_mode mode)
{
	struct setup setup = setup_random(rng);

	setup.sync_mode = mode;
	setup.no_write_buffer = false;
	setup.no_flush = false;
	return world_start(&setup, rng);
}

static uint64_t
buffered_blocks(const struct world *world)
{
	return sim_volume_stats(&world->v).write_buffer_used_bytes / MLS_BLOCK_SIZE;
}

static void
add_write_fault(struct world *world, enum sim_fault_kind kind, uint64_t skip, uint64_t times)
{
	sim_device_add_fault(&world->v.device, (struct sim_fault){kind, SIM_OP(MLS_DEVICE_WRITE),
								  .skip = skip, .times = times});
}

/* A write waits for the base if the index has no room for it, so this may take a few. */
static uint64_t
leave_a_write_buffered(struct world *world)
{
	for (unsigned try = 0; try < 100; try++) {
		uint64_t block = sim_below(&world->rng, world_blocks(world) / 4);

		workload_request(world, MLS_IO_WRITE, block, sim_between(&world->rng, 1, 3));
		if (buffered_blocks(world) > 0) {
			return block;
		}
	}
	sim_fail("no write is acknowledged before the base has it");
}

static void
crash_in_each_way(struct world *world)
{
	for (enum sim_loss loss = 0; loss < SIM_LOSSES; loss++) {
		recovery_try(world, loss);
	}
}

void
scenario_buffer_crashes(struct sim_rng *rng)
{
	struct world *world =
		start_buffered(rng, sim_one_in(rng, 3) ? MLS_SYNC_ATOMIC : MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 30,
			  .depth = 2,
			  .writes = 12,
			  .flushes = 1,
			  .max_blocks = 12,
			  .span = 60};

	for (unsigned round = 0; round < 3; round++) {
		leave_a_write_buffered(world);
		crash_in_each_way(world);

		leave_a_write_buffered(world);
		SIM_REQUIRE(world_flush(world) == 0 && buffered_blocks(world) == 0,
			    "a flush left writes in the buffer");
		crash_in_each_way(world);

		/* Some requests overtake others, and one is refused and sent again. */
		add_write_fault(world, SIM_FAULT_DELAY, sim_below(rng, 4), 2);
		leave_a_write_buffered(world);
		world->at_crash_point = recovery_at_every_point;
		workload_run(world, mix);
		sim_device_clear_faults(&world->v.device);
		world_flush(world);
		sim_run_for(&world->v.executor, 3 * SIM_SECOND);
		leave_a_write_buffered(world);
		world->conduct = CONDUCT_FAILING;
		add_write_fault(world, SIM_FAULT_FAIL, 0, 1);
		world_flush(world);
		sim_device_clear_faults(&world->v.device);
		world->at_crash_point = NULL;
		recovery_crash(world, SIM_TEAR);
	}
	world_destroy(world);
}

void
scenario_buffer_reads(struct sim_rng *rng)
{
	struct world *world = start_buffered(rng, MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 400, .reads = 10, .writes = 10, .unmaps = 1, .max_blocks = 3};

	workload_fill(world);
	for (unsigned round = 0; round < 20; round++) {
		workload_request(world, MLS_IO_READ, leave_a_write_buffered(world), 4);
	}
	for (mix.depth = 1; mix.depth <= 16; mix.depth *= 4) {
		mix.span = sim_between(rng, 3, 12);
		add_write_fault(world, SIM_FAULT_DELAY, sim_below(rng, 8), 3);
		if (sim_one_in(rng, 2)) {
			world_stir(world);
		}
		workload_run(world, mix);
		world_settle(world);
	}
	recovery_reopen(world);
	world_destroy(world);
}

void
scenario_buffer_refused(struct sim_rng *rng)
{
	struct world *world = start_buffered(rng, MLS_SYNC_ORDERED);
	uint64_t block;

	if (sim_one_in(rng, 2)) {
		workload_fill(world);
	}
	world_flush(world);
	sim_run_for(&world->v.executor, 30 * SIM_SECOND);
	block = leave_a_write_buffered(world);
	add_write_fault(world, SIM_FAULT_FAIL, 0, sim_between(rng, 1, 4));
	sim_run_for(&world->v.executor, 100 * SIM_MS);
	sim_device_clear_faults(&world->v.device);
	SIM_REQUIRE(world_flush(world) == 0, "a passing fault failed a flush");
	SIM_REQUIRE(sim_volume_stats(&world->v).write_buffer_rewritten_blocks > 0,
		    "nothing was sent again");
	workload_request(world, MLS_IO_READ, block, 1);
	recovery_try(world, SIM_LOSE_ALL);

	block = leave_a_write_buffered(world);
	world->conduct = CONDUCT_FAILING;
	add_write_fault(world, SIM_FAULT_FAIL, 0, SIM_FOREVER);
	sim_run_for(&world->v.executor, 30 * SIM_SECOND);
	sim_device_clear_faults(&world->v.device);
	SIM_REQUIRE(world_flush(world) != 0,
		    "a flush succeeded although a write before it is lost");
	SIM_REQUIRE(workload_request(world, MLS_IO_READ, block, 1) == 0,
		    "an acknowledged write cannot be read");
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

static void
require_within_limit(struct world *world)
{
	struct mls_stats stats = sim_volume_stats(&world->v);

	SIM_REQUIRE(stats.write_buffer_used_bytes <= stats.write_buffer_size_bytes,
		    "the buffer holds %" PRIu64 " bytes", stats.write_buffer_used_bytes);
}

void
scenario_buffer_full(struct sim_rng *rng)
{
	struct world *world = start_buffered(rng, MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 120,
			  .depth = WORKLOAD_MAX_DEPTH,
			  .reads = 1,
			  .writes = 8,
			  .max_blocks = 150};

	world_close(world);
	world->v.params.write_buffer_mib = 1;
	world_open(world);
	world->at_crash_point = require_within_limit;
	for (unsigned round = 0; sim_volume_stats(&world->v).write_buffer_waits == 0; round++) {
		SIM_REQUIRE(round < 6, "the buffer never filled");
		add_write_fault(world, SIM_FAULT_DELAY, 0, 4);
		workload_run(world, mix);
	}
	world->at_crash_point = NULL;
	recovery_reopen(world);
	world_destroy(world);
}

void
scenario_slow_writes(struct sim_rng *rng)
{
	struct world *world = start_buffered(rng, MLS_SYNC_ORDERED);
	struct mix mix = {.requests = 500,
			  .depth = 8,
			  .reads = 10,
			  .writes = 50,
			  .unmaps = 1,
			  .flushes = 2,
			  .max_blocks = 4};

	/* On a full volume a block that is freed is soon written again. */
	workload_fill(world);
	for (unsigned episode = 0; episode < 4; episode++) {
		mix.span = 64;
		mix.first = sim_below(rng, world_blocks(world) - mix.span);
		sim_device_add_fault(
			&world->v.device,
			(struct sim_fault){SIM_FAULT_DELAY,
					   SIM_OP(MLS_DEVICE_WRITE) | SIM_OP(MLS_DEVICE_UNMAP),
					   .skip = sim_below(rng, 10), .times = 6});
		workload_run(world, mix);
		sim_run_for(&world->v.executor, 3 * SIM_SECOND);
		workload_request(world, MLS_IO_READ, mix.first, mix.span);
	}
	recovery_reopen(world);
	world_destroy(world);
}

/* Needs every spare block several times over, and so every kind of wait to end. */
static void
overwrite_the_rest(struct world *world)
{
	struct mix mix = {.requests = 400,
			  .depth = 12,
			  .reads = 10,
			  .writes = 40,
			  .unmaps = 1,
			  .flushes = 4,
			  .fua_odds = 30,
			  .max_blocks = 8,
			  .first = STALLED_SPAN,
			  .span = 100,
			  .spares_last = true};

	if (sim_one_in(&world->rng, 2)) {
		world_stir(world);
	}
	workload_run(world, mix);
	world_settle(world);
}

void
scenario_stalled_thread(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);
	struct mix changes = {.requests = 20,
			      .depth = 12,
			      .reads = 4,
			      .writes = 8,
			      .unmaps = 1,
			      .flushes = 1,
			      .fua_odds = 6,
			      .max_blocks = 8,
			      .span = STALLED_SPAN};
	struct mix reads = {.requests = 20,
			    .depth = 12,
			    .reads = 1,
			    .max_blocks = 8,
			    .first = STALLED_SPAN,
			    .span = 100};

	workload_fill(world);
	world_flush(world);
	for (unsigned round = 0; round < 4; round++) {
		world->at_crash_point = round == 0 ? recovery_at_random_points : NULL;
		workload_run_stalled(world, round % 2 == 0 ? changes : reads, overwrite_the_rest);
	}
	recovery_reopen(world);
	world_destroy(world);
}
