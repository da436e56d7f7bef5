/* SPDX-License-Identifier: BSD-3-Clause */

/* A base whose requests fail, drag on, or are only said to be done. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define EPISODES 12u

static struct sim_fault
random_fault(struct sim_rng *rng, enum sim_fault_kind kind)
{
	static const unsigned ops[] = {SIM_OP(MLS_DEVICE_READ),	 SIM_OP(MLS_DEVICE_WRITE),
				       SIM_OP(MLS_DEVICE_WRITE), SIM_OP(MLS_DEVICE_FLUSH),
				       SIM_OP(MLS_DEVICE_UNMAP), SIM_ANY_OP};
	struct sim_fault fault = {.kind = kind, .ops = ops[sim_below(rng, SIM_COUNT(ops))]};

	fault.skip = sim_below(rng, fault.ops & (ops[0] | ops[1]) ? 150 : 8);
	fault.times = sim_one_in(rng, 4) ? SIM_FOREVER : 1;
	return fault;
}

static void
short_churn(struct world *world)
{
	workload_churn(world, 240);
}

/* An open that meets a fault may be refused, and must leave all for the next one. */
static void
open_under_fault(struct world *world)
{
	struct sim_fault fault = random_fault(&world->rng, SIM_FAULT_FAIL);
	struct snapshot snapshot = world_snapshot(world, SIM_TEAR);
	struct world *copy = world_spawn(world, &snapshot);

	fault.skip = sim_below(&world->rng, fault.skip / 3 + 1);
	copy->conduct = CONDUCT_FAILING;
	sim_device_add_fault(&copy->v.device, fault);
	if (world_try_open(copy) == 0) {
		struct view view = view_some(copy);

		view_require_flushed(copy, &view);
		view_free(&view);
	}
	recovery_try(copy, SIM_TEAR);
	snapshot_free(&snapshot);
	world_destroy(copy);
}

void
scenario_failing_base(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	if (sim_one_in(rng, 2)) {
		workload_fill(world);
	}
	for (unsigned episode = 0; episode < EPISODES; episode++) {
		struct sim_fault delay = random_fault(rng, SIM_FAULT_DELAY);

		for (unsigned i = 0; i < 4; i++) {
			open_under_fault(world);
		}
		delay.times = sim_between(rng, 1, 8);
		sim_device_add_fault(&world->v.device, delay);
		if (!sim_one_in(rng, 4)) {
			sim_device_add_fault(&world->v.device, random_fault(rng, SIM_FAULT_FAIL));
			world->conduct = CONDUCT_FAILING;
			world->model->failures_expected = true;
		}
		world->at_crash_point = recovery_at_random_points;
		if (sim_one_in(rng, 3)) {
			world_stir(world);
		}
		short_churn(world);

		/* Whatever the flush says now must be true, though the base works again. */
		sim_device_clear_faults(&world->v.device);
		world_flush(world);
		recovery_try(world, SIM_LOSE_ALL);
		world->at_crash_point = NULL;
		recovery_crash(world, sim_below(rng, SIM_LOSSES));
	}
	world_destroy(world);
}

void
scenario_short_of_memory(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);
	int status = -ENOMEM;

	short_churn(world);
	world_close(world);
	for (uint64_t allocs = 0; status != 0; allocs++) {
		world->v.device.allocs_left = allocs;
		status = sim_volume_open(&world->v);
		SIM_REQUIRE(status == 0 ? allocs > 0
					: strstr(world->v.error.message, "memory") != NULL,
			    "with %" PRIu64 " buffers an open gives %d: %s", allocs, status,
			    world->v.error.message);
		world->v.device.allocs_left = SIM_FOREVER;
		recovery_try(world, SIM_TEAR);
	}
	view_resume(world);
	world_destroy(world);
}

static void
end_outage(void *device)
{
	sim_device_clear_faults(device);
}

void
scenario_outage(struct sim_rng *rng)
{
	struct mix mix = {.requests = 200, .depth = 8, .reads = 4, .writes = 30, .flushes = 1};
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_start(&setup, rng);
	workload_fill(world);
	for (unsigned episode = 0; episode < EPISODES / 2; episode++) {
		struct sim_fault fault = {SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_READ),
					  .times = SIM_FOREVER};
		uint64_t duration_ns = sim_between(rng, 50 * SIM_MS, 5 * SIM_SECOND);

		/* The headers stay readable, so the base does not look as if it were away. */
		fault.block = MLS_HEADER_B_BLOCK + 1 +
			      (sim_one_in(rng, 2) ? 0 : sim_below(rng, world->setup.blocks / 2));
		fault.count = sim_between(rng, 64, world->setup.blocks);
		if (sim_one_in(rng, 2)) {
			world_stir(world);
		}
		world->conduct = CONDUCT_HOSTILE;
		world->model->failures_expected = true;
		sim_device_add_fault(&world->v.device, fault);
		sim_after(&world->v.executor, duration_ns, end_outage, &world->v.device);
		workload_run(world, mix);
		sim_run_for(&world->v.executor, duration_ns + SIM_SECOND);
		world_flush(world);
		recovery_crash(world, SIM_TEAR);
	}
	world_destroy(world);
}

/*
 * The model takes a forced write that ends with -EIO to have committed, perhaps. This one did not.
 */
static void
require_nothing_committed(struct world *world, const struct mls_io *io, int status)
{
	int got = workload_submit(world, io);

	SIM_REQUIRE(got == status, "a forced write should fail with %d, but gave %d", status, got);
	world->model->ops[world->model->op_count - 1].commits = false;
	sim_run_for(&world->v.executor, 3 * SIM_SECOND);
	recovery_crash(world, SIM_LOSE_NONE);
}

void
scenario_failed_forced_write(struct sim_rng *rng)
{
	struct mls_io io = {.type = MLS_IO_WRITE, .fua = true, .length = MLS_BLOCK_SIZE};
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.sync_mode = MLS_SYNC_ATOMIC;
	setup.spare_percent = 5;
	world = world_start(&setup, rng);
	workload_request(world, MLS_IO_WRITE, 1, 2);
	sim_run_for(&world->v.executor, 3 * SIM_SECOND);
	sim_device_add_fault(
		&world->v.device,
		(struct sim_fault){SIM_FAULT_FAIL, SIM_OP(MLS_DEVICE_WRITE), .times = 1});
	world->conduct = CONDUCT_FAILING;
	require_nothing_committed(world, &io, -EIO);

	workload_fill(world);
	world_flush(world);
	workload_request(world, MLS_IO_WRITE, 1, 2);
	io.length = world_blocks(world) * MLS_BLOCK_SIZE;
	require_nothing_committed(world, &io, -ENOSPC);
	world_destroy(world);
}

void
scenario_slow_reads(struct sim_rng *rng)
{
	struct mix mix = {.requests = 1500, .depth = WORKLOAD_MAX_DEPTH, .reads = 5, .writes = 50};
	struct setup setup = setup_random(rng);
	struct world *world;

	/* On a full volume a block that is freed is soon written again. */
	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_start(&setup, rng);
	workload_fill(world);
	mix.span = 32;
	for (unsigned episode = 0; episode < 4; episode++) {
		sim_device_add_fault(&world->v.device,
				     (struct sim_fault){.kind = SIM_FAULT_DELAY,
							.ops = SIM_OP(MLS_DEVICE_READ),
							.skip = sim_below(rng, 30),
							.times = 8});
		workload_run(world, mix);
	}
	recovery_reopen(world);
	world_destroy(world);
}

void
scenario_lying_base(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	for (unsigned episode = 0; episode < EPISODES; episode++) {
		struct snapshot snapshot;
		struct world *victim;

		short_churn(world);
		snapshot = world_snapshot(world, SIM_LOSE_NONE);
		victim = world_spawn(world, &snapshot);
		snapshot_free(&snapshot);
		world_detach(victim);
		world_open(victim);
		view_resume(victim);

		victim->conduct = CONDUCT_HOSTILE;
		victim->model->failures_expected = true;
		victim->at_crash_point = recovery_at_random_points;
		sim_device_add_fault(&victim->v.device, random_fault(rng, SIM_FAULT_IGNORE));
		short_churn(victim);
		world_flush(victim);
		recovery_try(victim, SIM_TEAR);
		world_destroy(victim);
	}
	world_destroy(world);
}
