/* SPDX-License-Identifier: BSD-3-Clause */

/* A mirror with all else that a volume does, while a member is away or on its way back. */

#include "sim/members.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define ROUNDS 6u

static void
grow(struct rig *rig)
{
	struct world *world = rig->world;
	const uint64_t blocks = sim_between(&world->rng, 3000, 4000);

	for (unsigned i = 0; i < rig->count; i++) {
		rig->members[i].device.blocks += blocks;
	}
	world_flush(world);
	mls_volume_grow(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "growth");
	world->identity.size_before = sim_volume_size(&world->v);
	model_grow(world->model, world->identity.size_before);
}

/* With a crash or not. A volume of version 1 may migrate. */
static void
restart(struct rig *rig)
{
	struct world *world = rig->world;

	if (sim_one_in(&world->rng, 2)) {
		rig_crash(rig);
	} else {
		world_close(world);
	}
	if (sim_one_in(&world->rng, 2)) {
		world->v.params.format_version = 0;
	}
	rig_open(rig, true);
	view_resume(world);
}

static void
do_something(struct rig *rig, unsigned *growths)
{
	struct world *world = rig->world;

	switch (sim_below(&world->rng, 5)) {
	case 0:
		if ((*growths)++ < 2) {
			grow(rig);
		}
		break;
	case 1:
		world_flush(world);
		world_settle(world);
		world_stir(world);
		break;
	case 2:
		mls_volume_defrag_start(world->v.volume, 0);
		break;
	case 3:
		restart(rig);
		break;
	default:
		break;
	}
	workload_churn(world, sim_between(&world->rng, 5, 80));
}

/* Only one that missed a rekey may need force. */
static void
bring_back(struct rig *rig, unsigned member)
{
	const struct mls_member_stats stats = rig_stats(rig, member);

	if (stats.state == MLS_MEMBER_REFUSED) {
		SIM_REQUIRE(strstr(stats.reason.message, "another volume key") != NULL,
			    "a member is refused: %s", stats.reason.message);
		SIM_REQUIRE(rig_add(rig, member, true) == 0, "%s", rig->world->v.error.message);
	}
}

void
scenario_mirror_medley(struct sim_rng *rng)
{
	struct mls_thin_base thin = {.unit_blocks = 16u << sim_below(rng, 4)};
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_create(world_create(&setup, rng), sim_between(rng, 2, 3));
	struct world *world = rig->world;
	unsigned growths = 0;

	world->v.params.format_version = sim_between(rng, 1, 2);
	world->v.params.thin = sim_one_in(rng, 2) ? &thin : NULL;
	rig_give(rig, ~0u, false);
	world_format(world);
	workload_fill(world);
	for (unsigned round = 0; round < ROUNDS; round++) {
		const unsigned victim = sim_below(rng, rig->count);
		struct member *member = &rig->members[victim];

		if (sim_one_in(rng, 2)) {
			member->hung = true;
		} else {
			sim_device_add_fault(&member->device,
					     (struct sim_fault){SIM_FAULT_FAIL, SIM_ANY_OP,
								.times = SIM_FOREVER});
		}
		workload_request(world, MLS_IO_WRITE, 0, 1);
		world_flush(world);
		do_something(rig, &growths);
		/* After a restart it may be in use again. */
		if (rig_stats(rig, victim).state == MLS_MEMBER_FAILED) {
			member_power_cycle(member);
		}
		member_mend(member);
		for (unsigned i = 0; i < 1000 && rig_stats(rig, victim).state == MLS_MEMBER_FAILED;
		     i++) {
			sim_run_for(&world->v.executor, 5 * SIM_MS);
		}
		bring_back(rig, victim);
		do_something(rig, &growths);
		rig_settle(rig);
		bring_back(rig, victim);
		rig_require_current(rig);
		if (round % 2 != 0) {
			rig_require_all_whole(rig);
		}
	}
	world_check(world);
	rig_destroy(rig);
}

static uint64_t
blocks_held(const struct member *member)
{
	uint64_t count = 0;

	for (uint64_t block = 0; block < member->device.blocks; block++) {
		count += sim_image_get(&member->device.image, block) != NULL;
	}
	return count;
}

void
scenario_mirror_thin(struct sim_rng *rng)
{
	struct mls_thin_base thin = {.unit_blocks = 16u << sim_below(rng, 3)};
	const unsigned victim = sim_below(rng, 2);
	struct setup setup = setup_plain();
	struct world *world;
	struct rig *rig;

	setup.size = 3000;
	setup.tuning.memtable_entries = 1024;
	rig = rig_create(world_create(&setup, rng), 2);
	world = rig->world;
	world->v.params.thin = &thin;
	rig_give(rig, ~0u, false);
	world_format(world);
	workload_fill(world);
	world_flush(world);
	mls_volume_detach_member(world->v.volume, &rig->members[victim].base);
	workload_request(world, MLS_IO_UNMAP, 100, world_blocks(world) - 100);
	world_flush(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	SIM_REQUIRE(blocks_held(&rig->members[!victim]) + 2000 < blocks_held(&rig->members[victim]),
		    "the unmap gave nothing back");

	SIM_REQUIRE(rig_add(rig, victim, false) == 0, "%s", world->v.error.message);
	rig_require_current(rig);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	/* Its journal was zeroed, which takes storage too. */
	SIM_REQUIRE(blocks_held(&rig->members[victim]) < blocks_held(&rig->members[!victim]) + 500,
		    "a member that was away keeps %" PRIu64 " blocks, and the other %" PRIu64,
		    blocks_held(&rig->members[victim]), blocks_held(&rig->members[!victim]));
	rig_require_all_whole(rig);
	rig_destroy(rig);
}

/* The pass must not see the old places of blocks whose move has gone to the other member alone. */
void
scenario_mirror_overtaken(struct sim_rng *rng)
{
	const unsigned victim = sim_below(rng, 2);
	struct setup setup = setup_plain();
	struct world *world;
	struct rig *rig;

	setup.spare_percent = 30;
	setup.tuning.key_blocks = 0;
	setup.tuning.memtable_entries = 1024;
	rig = rig_start(&setup, 2, rng);
	world = rig->world;
	for (uint64_t i = 0; i < 128; i++) {
		workload_request(world, MLS_IO_WRITE, i * 37 % 128, 1);
	}
	world_flush(world);
	mls_volume_detach_member(world->v.volume, &rig->members[victim].base);
	sim_run_for(&world->v.executor, 10 * SIM_SECOND);

	sim_device_add_fault(
		&rig->members[!victim].device,
		(struct sim_fault){SIM_FAULT_DELAY, SIM_OP(MLS_DEVICE_WRITE), .times = 1});
	mls_volume_defrag_start(world->v.volume, 0);
	sim_run_for(&world->v.executor, 20 * SIM_MS);
	SIM_REQUIRE(rig_add(rig, victim, false) == 0, "%s", world->v.error.message);
	rig_require_current(rig);
	sim_run_for(&world->v.executor, 3 * SIM_SECOND);
	SIM_REQUIRE(sim_volume_stats(&world->v).defrag_moved_bytes > 0, "nothing was moved");
	rig_require_all_whole(rig);
	rig_destroy(rig);
}
