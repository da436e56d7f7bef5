/* SPDX-License-Identifier: BSD-3-Clause */

/* A base whose reads fail or lie for a while, with every block on it intact. */

#include "l3_block/parts.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "volume/volume.h"

#define EPISODES 6u

static const struct mix g_load = {.requests = 300,
				  .depth = 8,
				  .reads = 4,
				  .writes = 30,
				  .unmaps = 1,
				  .flushes = 1,
				  .max_blocks = 8};

static struct world *
start_used(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	/* Reading back a commit is no background work, and rightly fails on such a base. */
	setup.verify_commits = false;
	setup.sync_mode = MLS_SYNC_ORDERED;
	/* A rekey is refused while there are too many data keys. */
	setup.tuning.data_keys = 0;
	world = world_start(&setup, rng);
	workload_fill(world);
	workload_churn(world, 300);
	world_flush(world);
	return world;
}

/* Of every read, until further notice. */
static struct sim_fault
misreads(struct sim_rng *rng)
{
	static const enum sim_fault_kind kinds[] = {SIM_FAULT_FAIL, SIM_FAULT_GARBLE,
						    SIM_FAULT_SCRAMBLE, SIM_FAULT_SCRAMBLE};

	return (struct sim_fault){kinds[sim_below(rng, SIM_COUNT(kinds))], SIM_OP(MLS_DEVICE_READ),
				  .times = SIM_FOREVER};
}

static void
begin_fault(struct world *world, struct sim_fault fault)
{
	world->conduct = CONDUCT_HOSTILE;
	world->model->failures_expected = true;
	sim_device_add_fault(&world->v.device, fault);
}

/* Once all work has had the time to try again, nothing may fail. */
static void
end_fault(struct world *world)
{
	sim_device_clear_faults(&world->v.device);
	sim_run_for(&world->v.executor, 200 * SIM_SECOND);
	world_settle(world);
	world->conduct = CONDUCT_HONEST;
}

static void
require_status(struct world *world, const char *work, uint64_t found, enum mls_work_status wanted)
{
	SIM_REQUIRE(found == wanted, "%s is %s, and should be %s: %s", work,
		    mls_work_status_name(found), mls_work_status_name(wanted),
		    sim_volume_stats(&world->v).last_error.message);
}

static void
require_nothing_lost(struct world *world)
{
	struct mls_stats stats = sim_volume_stats(&world->v);
	struct view view = view_all(world);

	view_require_current(world, &view);
	view_free(&view);
	SIM_REQUIRE(stats.state == MLS_STATE_ONLINE, "the volume gave up: %s",
		    stats.last_error.message);
	SIM_REQUIRE(stats.failed_damaged_bytes == 0, "sound blocks are still listed as damaged");
	require_status(world, "compaction", stats.index_status, MLS_WORK_CLEAN);
	world_check(world);
}

static void
begin_rekey(struct world *world)
{
	/* A rekey is refused while an open is still shedding keys. */
	sim_run_for(&world->v.executor, 10 * SIM_SECOND);
	mls_volume_rekey(world->v.volume, &world->v.key, 1, sim_below(&world->rng, 4),
			 sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
}

void
scenario_misreads(struct sim_rng *rng)
{
	struct world *world = start_used(rng);

	for (unsigned episode = 0; episode < EPISODES; episode++) {
		uint64_t duration_ns = 20 * SIM_MS << sim_below(rng, 13);
		struct sim_fault fault = misreads(rng);

		/* With the headers spared, the base does not look as if it were away. */
		if (sim_one_in(rng, 2)) {
			fault.block = MLS_HEADER_B_BLOCK + 1 +
				      sim_below(rng, 2) * sim_below(rng, world->setup.blocks / 2);
			fault.count = sim_between(rng, 64, world->setup.blocks);
		}
		fault.times = sim_one_in(rng, 4) ? sim_between(rng, 4, 40) : SIM_FOREVER;
		fault.skip = sim_below(rng, 30);
		if (episode % 2 == 0) {
			begin_rekey(world);
		}
		if (sim_one_in(rng, 2)) {
			mls_volume_scrub_start(world->v.volume, sim_below(rng, 4));
		}
		fault.until_ns = world->v.executor.now + duration_ns;
		begin_fault(world, fault);
		if (episode % 3 != 0) {
			workload_run(world, g_load);
		}
		sim_run_for(&world->v.executor, duration_ns);
		end_fault(world);
		require_nothing_lost(world);
		require_status(world, "the rekey", sim_volume_stats(&world->v).rekey_status,
			       MLS_WORK_CLEAN);
		world_flush(world);
		recovery_crash(world, SIM_TEAR);
	}
	world_destroy(world);
}

/* Runs for so long, or until the scrub ends. */
static struct mls_stats
watch_scrub(struct world *world, uint64_t duration_ns)
{
	const uint64_t end_ns = world->v.executor.now + duration_ns;
	struct mls_stats stats;

	do {
		sim_run_for(&world->v.executor, 50 * SIM_MS);
		stats = sim_volume_stats(&world->v);
		SIM_REQUIRE(stats.failed_damaged_bytes == 0, "a scrub lists sound blocks");
	} while (stats.scrub_running && world->v.executor.now < end_ns);
	return stats;
}

static void
scrub_through_misreads(struct world *world, bool lasting)
{
	struct sim_fault fault = misreads(&world->rng);
	struct mls_stats stats;

	/* A scrub makes more reads than this. */
	fault.skip = sim_below(&world->rng, world->setup.size / 128 + 1);
	fault.skip <<= lasting ? 0 : sim_below(&world->rng, 7);
	fault.times = lasting ? SIM_FOREVER : sim_between(&world->rng, 1, 12);
	mls_volume_scrub_start(world->v.volume, 1);
	if (sim_one_in(&world->rng, 2)) {
		/* Until it has got to the data. */
		while (sim_volume_stats(&world->v).scrub_position_bytes == 0) {
			sim_run_for(&world->v.executor, SIM_MS);
		}
		fault.skip = 0;
	}
	begin_fault(world, fault);
	if (lasting) {
		stats = watch_scrub(world, 60 * SIM_SECOND);
		require_status(world, "the scrub", stats.scrub_status, MLS_WORK_WAITING);
		sim_device_clear_faults(&world->v.device);
	}
	stats = watch_scrub(world, 200 * SIM_SECOND);
	sim_device_clear_faults(&world->v.device);
	require_status(world, "the scrub", stats.scrub_status, MLS_WORK_CLEAN);
	SIM_REQUIRE(stats.scrub_bad_metadata_blocks == 0, "a scrub counts sound metadata as bad");
}

void
scenario_misread_scrub(struct sim_rng *rng)
{
	struct world *world = start_used(rng);

	/* With little data left, a scrub would end before the misreads began. */
	workload_fill(world);
	world_flush(world);
	for (unsigned episode = 0; episode < 2 * EPISODES; episode++) {
		if (episode == EPISODES) {
			world_close(world);
			world->v.params.read_only = true;
			world_open(world);
		}
		scrub_through_misreads(world, episode % 2);
	}
	begin_fault(world, misreads(rng));
	mls_volume_scrub_start(world->v.volume, 0);
	watch_scrub(world, 10 * SIM_SECOND);
	mls_volume_scrub_stop(world->v.volume);
	require_status(world, "the scrub", watch_scrub(world, SIM_SECOND).scrub_status,
		       MLS_WORK_STOPPED);
	world_destroy(world);
}

/* Returns once a write has failed because compaction cannot make room. */
static void
write_until_refused(struct world *world)
{
	uint64_t began_ns = world->v.executor.now;

	for (unsigned i = 0; workload_request(world, MLS_IO_WRITE,
					      sim_below(&world->rng, world_blocks(world)), 1) == 0;
	     i++) {
		SIM_REQUIRE(i < 100000, "compaction never reads the base");
	}
	SIM_REQUIRE(world->v.executor.now - began_ns >= 10 * SIM_SECOND, "a write did not wait");
	require_status(world, "compaction", sim_volume_stats(&world->v).index_status,
		       MLS_WORK_WAITING);
}

void
scenario_long_outage(struct sim_rng *rng)
{
	struct world *world = start_used(rng);

	for (unsigned episode = 0; episode < 2; episode++) {
		/* Nothing is in the cache after this. */
		recovery_reopen(world);
		begin_rekey(world);
		begin_fault(world, misreads(rng));
		write_until_refused(world);
		SIM_REQUIRE(world_flush(world) == 0, "a flush fails while compaction waits: %s",
			    world->v.executor.last_log);
		sim_run_for(&world->v.executor, 600 * SIM_SECOND);
		require_status(world, "the rekey", sim_volume_stats(&world->v).rekey_status,
			       MLS_WORK_WAITING);
		if (episode == 0) {
			world_close(world);
			sim_device_clear_faults(&world->v.device);
			world_open(world);
		}
		end_fault(world);
		require_nothing_lost(world);
		workload_fill(world);
	}
	world_destroy(world);
}

/* As when the cleaner or compaction misreads the validity table, with no host's write under way. */
void
scenario_rebuild_stalls(struct sim_rng *rng)
{
	struct world *world = start_used(rng);
	struct sim_fault fault;

	recovery_reopen(world);
	workload_request(world, MLS_IO_WRITE, 0, 1);
	world_flush(world);
	fault = misreads(rng);
	begin_fault(world, fault);
	mls_maintenance_damaged(&world->v.volume->state.blocks->maintenance);
	sim_run_for(&world->v.executor, SIM_SECOND);
	if (sim_volume_stats(&world->v).index_rebuilds == 0) {
		SIM_REQUIRE(workload_request(world, MLS_IO_WRITE, 1, 1) != 0,
			    "a write was acknowledged that could get no place");
	} else {
		/* Parity may mend the one bit that each read has wrong. */
		SIM_REQUIRE(fault.kind == SIM_FAULT_GARBLE, "a rebuild ended with nothing to read");
	}
	end_fault(world);
	require_nothing_lost(world);
	world_destroy(world);
}

static uint64_t
counters_used(const struct world *world)
{
	const struct mls_keys *keys = &world->v.volume->state.blocks->keys;

	return keys->table[keys->current].leased;
}

/*
 * A real key has counters for twice its share. Here the share is small, and the volume holds five.
 */
void
scenario_rekey_at_key_limit(struct sim_rng *rng)
{
	const uint32_t share = 512;
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.tuning.data_keys = 8;
	setup.tuning.key_blocks = 0;
	setup.size = 5 * (uint64_t)share;
	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_start(&setup, rng);
	workload_fill(world);
	world->v.tuning.key_blocks = share;
	/* At the end, so that the sweep frees none of these keys early. */
	for (uint64_t block = world_blocks(world);
	     sim_volume_stats(&world->v).keys_data_keys < 8;) {
		recovery_reopen(world);
		workload_request(world, MLS_IO_WRITE, --block, 1);
	}
	world_flush(world);
	begin_rekey(world);
	for (unsigned ms = 0; sim_volume_stats(&world->v).rekey_running; ms++) {
		SIM_REQUIRE(counters_used(world) <= 2 * (uint64_t)share,
			    "a key has run out of counters");
		SIM_REQUIRE(ms < 600000, "the rekey does not end");
		sim_run_for(&world->v.executor, SIM_MS);
	}
	require_status(world, "the rekey", sim_volume_stats(&world->v).rekey_status,
		       MLS_WORK_CLEAN);
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}
