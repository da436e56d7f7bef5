/* SPDX-License-Identifier: BSD-3-Clause */

/* Every kind of work, on a base that changes the buffers it was given. */

#include "sim/meddler.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/workload.h"

#define MOST_ROUNDS 40u

/* Noise that a retry gets past is still a fault here, since the base's own bytes are all sound. */
static void
require_nothing_noticed(struct world *world)
{
	struct mls_stats stats = sim_volume_stats(&world->v);

	SIM_REQUIRE(stats.failed_data_checks + stats.failed_metadata_checks +
					    stats.scrub_bad_metadata_blocks ==
				    0 &&
			    stats.last_error.message[0] == '\0',
		    "the engine used bytes that the base had changed: %s",
		    stats.last_error.message);
}

static void
change_keys(struct world *world)
{
	const struct mls_key other = sim_key(1);

	mls_volume_add_key(world->v.volume, &other, sim_volume_call(&world->v));
	world_expect(world, 0, "adding a key");
	mls_volume_remove_key(world->v.volume, &other, NULL, sim_volume_call(&world->v));
	world_expect(world, 0, "removing a key");
	mls_volume_rekey(world->v.volume, &world->v.key, 1, 0, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	world_settle(world);
}

void
scenario_exposed_buffers(struct sim_rng *rng)
{
	const uint64_t watched = meddler_watched_calls();
	struct setup setup = setup_random(rng);
	struct world *world;

	/* Reading back is a guard against accidents, and digests the I/O buffers themselves. */
	setup.verify_commits = false;
	setup.no_cleaner = false;
	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_create(&setup, rng);
	meddler_attach(&world->v.device);
	world_format(world);
	workload_fill(world);
	for (unsigned round = 0; sim_volume_stats(&world->v).written_cleaner_bytes == 0; round++) {
		SIM_REQUIRE(round < MOST_ROUNDS, "the cleaner never moves a block");
		workload_churn(world, 100);
		sim_run_for(&world->v.executor, SIM_SECOND);
	}
	world_scrub(world);
	require_nothing_noticed(world);

	recovery_crash(world, SIM_TEAR);
	change_keys(world);
	workload_churn(world, 100);
	world_flush(world);
	world_scrub(world);
	require_nothing_noticed(world);
	recovery_reopen(world);
	SIM_REQUIRE(meddler_watched_calls() > watched, "no call to the cipher was watched");
	world_destroy(world);
}
