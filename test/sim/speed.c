/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/workload.h"
#include "volume/volume.h"

static enum mls_data_cipher
other_than(enum mls_data_cipher cipher)
{
	return cipher == MLS_CIPHER_AEGIS ? MLS_CIPHER_AES256_GCM : MLS_CIPHER_AEGIS;
}

static void
work_until_settled(struct world *world)
{
	workload_churn(world, 60);
	world_flush(world);
	world_settle(world);
}

void
scenario_crash_cipher(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = world_start(&setup, rng);

	workload_fill(world);
	for (unsigned round = 0; round < 2; round++) {
		const enum mls_data_cipher old = sim_volume_stats(&world->v).cipher;

		world_flush(world);
		world->at_crash_point = recovery_at_random_points;
		mls_volume_rekey_to(world->v.volume, &world->v.key, 1, sim_below(rng, 3),
				    other_than(old), sim_volume_call(&world->v));
		world_expect(world, 0, "a change of cipher");
		recovery_crash_during(world, work_until_settled);
		work_until_settled(world);
		world->at_crash_point = NULL;
		recovery_reopen(world);
		SIM_REQUIRE(sim_volume_stats(&world->v).cipher == other_than(old),
			    "the volume has not kept its new cipher");
		SIM_REQUIRE(!mls_blocks_has_keys_for(world->v.volume->state.blocks, old),
			    "a key of the old cipher is left");
	}
	world_destroy(world);
}

/* The next read of some blocks of the logical table fails, is slow, or brings the wrong bytes. */
static void
misread_leaves(struct world *world)
{
	static const enum sim_fault_kind kinds[] = {SIM_FAULT_GARBLE, SIM_FAULT_FAIL,
						    SIM_FAULT_DELAY};
	struct layout layout = layout_of(world);

	sim_device_clear_faults(&world->v.device);
	for (unsigned i = 0; i < SIM_MAX_FAULTS; i++) {
		sim_device_add_fault(
			&world->v.device,
			(struct sim_fault){.kind = kinds[i % SIM_COUNT(kinds)],
					   .ops = SIM_OP(MLS_DEVICE_READ),
					   .block = layout_pick(&layout, MLS_ROLE_LBT, &world->rng),
					   .count = 1,
					   .times = 1});
	}
	layout_free(&layout);
}

/* Parity makes up for it, and its log moves. */
static void
damage_a_leaf(struct world *world)
{
	struct layout layout = layout_of(world);

	layout_damage(world, layout_pick(&layout, MLS_ROLE_LBT, &world->rng));
	layout_free(&layout);
}

void
scenario_small_cache(struct sim_rng *rng)
{
	struct mix mix = {.requests = 2000, .reads = 12, .writes = 3, .unmaps = 1};
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.size = 16000;
	/* It would rightly fail a commit over the damage done below. */
	setup.verify_commits = false;
	setup.sync_mode = MLS_SYNC_ORDERED;
	setup.tuning.memtable_entries = 1024;
	setup.tuning.table_leaves = sim_between(rng, 16, 40);
	setup.tuning.cache_pages = 48;
	setup.tuning.key_blocks = 0;
	world = world_start(&setup, rng);
	workload_fill(world);
	for (unsigned round = 0; round < 6; round++) {
		mix.depth = sim_between(rng, 1, WORKLOAD_MAX_DEPTH);
		mix.max_blocks = round % 2 ? 40 : 2;
		if (round == 2) {
			damage_a_leaf(world);
		}
		workload_run(world, mix);
		if (round == 2) {
			world_scrub(world);
		} else if (round > 2) {
			misread_leaves(world);
		}
	}
	sim_device_clear_faults(&world->v.device);
	world_check(world);
	recovery_reopen(world);
	world_destroy(world);
}
