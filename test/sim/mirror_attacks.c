/* SPDX-License-Identifier: BSD-3-Clause */

/* Members that lie, fail and hang. The world stays honest: no request of a host may fail. */

#include "sim/members.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

static void
misbehave(struct member *member, const struct sim_image *past, struct sim_rng *rng)
{
	static const struct sim_fault faults[] = {
		{.kind = SIM_FAULT_FAIL, .ops = SIM_ANY_OP},
		{.kind = SIM_FAULT_FAIL, .ops = SIM_OP(MLS_DEVICE_READ)},
		{.kind = SIM_FAULT_FAIL, .ops = SIM_OP(MLS_DEVICE_FLUSH)},
		{.kind = SIM_FAULT_REFUSE, .ops = SIM_OP(MLS_DEVICE_WRITE)},
		{.kind = SIM_FAULT_IGNORE, .ops = SIM_OP(MLS_DEVICE_WRITE)},
		{.kind = SIM_FAULT_IGNORE, .ops = SIM_ANY_OP},
		{.kind = SIM_FAULT_GARBLE, .ops = SIM_OP(MLS_DEVICE_READ)},
		{.kind = SIM_FAULT_SCRAMBLE, .ops = SIM_OP(MLS_DEVICE_READ)},
	};
	struct sim_fault fault = faults[sim_below(rng, SIM_COUNT(faults))];

	member_mend(member);
	switch (sim_below(rng, 8)) {
	case 0:
		member->hung = true;
		break;
	case 1:
		member->scribbles = true;
		break;
	case 2:
		member_load(member, sim_one_in(rng, 3) ? &(struct sim_image){0} : past);
		break;
	default:
		fault.skip = sim_below(rng, 30);
		fault.times = sim_one_in(rng, 2) ? SIM_FOREVER : sim_between(rng, 1, 40);
		sim_device_add_fault(&member->device, fault);
	}
}

/* A member that missed a rekey cannot be told from one that has forked since. */
static void
force_refused(struct rig *rig)
{
	rig_settle(rig);
	for (unsigned i = 0; i < rig->count; i++) {
		if (rig_stats(rig, i).state == MLS_MEMBER_REFUSED) {
			SIM_REQUIRE(strstr(rig_stats(rig, i).reason.message,
					   "another volume key") != NULL,
				    "member %u is refused: %s", i,
				    rig_stats(rig, i).reason.message);
			SIM_REQUIRE(rig_add(rig, i, true) == 0, "%s", rig->world->v.error.message);
		}
	}
}

void
scenario_mirror_adversary(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_start(&setup, sim_between(rng, 2, MLS_MAX_MEMBERS), rng);
	const unsigned honest = sim_below(rng, rig->count);
	struct world *world = rig->world;
	struct rig_snapshot past;

	workload_churn(world, 100);
	past = rig_snapshot(rig, false);
	for (unsigned round = 0; round < 5; round++) {
		for (unsigned i = 0; i < rig->count; i++) {
			if (i != honest) {
				misbehave(&rig->members[i], &past.images[i], rng);
			}
		}
		if (sim_one_in(rng, 3)) {
			/* Rekeys that pile up are refused. */
			world_flush(world);
			world_settle(world);
			world_stir(world);
		}
		workload_churn(world, 100);
		SIM_REQUIRE(
			rig_stats(rig, honest).bad_blocks == 0 && rig_stats(rig, honest).drops == 0,
			"the honest member is blamed: %s", rig_stats(rig, honest).reason.message);
		if (sim_one_in(rng, 2)) {
			world_close(world);
			rig_open(rig, true);
			view_resume(world);
		}
	}
	world_flush(world);
	rig_require_whole(rig, honest);
	for (unsigned i = 0; i < rig->count; i++) {
		member_mend(&rig->members[i]);
		/* No read shows that a flush was ignored. */
		if (i != honest) {
			member_power_cycle(&rig->members[i]);
		}
	}
	world_settle(world);
	force_refused(rig);
	rig_require_current(rig);
	world_scrub(world);
	rig_require_all_whole(rig);
	rig_snapshot_free(&past);
	rig_destroy(rig);
}

/* Leaves each block sound on one member, chosen by chance. Returns how many were spoiled. */
static uint64_t
scatter(struct rig *rig, uint64_t first, struct sim_rng *rng)
{
	uint64_t spoiled = 0;

	for (uint64_t block = first; block < rig->members[0].device.blocks; block++) {
		const unsigned sound = sim_below(rng, rig->count);

		for (unsigned i = 0; i < rig->count; i++) {
			struct sim_device *device = &rig->members[i].device;

			if (i != sound && sim_image_get(&device->image, block) != NULL) {
				sim_device_flip_bit(device, block,
						    sim_below(rng, 8 * MLS_BLOCK_SIZE));
				spoiled++;
			}
		}
	}
	return spoiled;
}

void
scenario_mirror_scattered(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct rig *rig = rig_start(&setup, sim_between(rng, 2, MLS_MAX_MEMBERS), rng);
	struct world *world = rig->world;

	workload_fill(world);
	workload_churn(world, 150);
	world_flush(world);
	world_close(world);
	scatter(rig, 0, rng);
	rig_open(rig, false);
	view_resume(world);
	rig_require_current(rig);
	rig_require_all_whole(rig);

	/* While it serves, and with no read to find the damage. */
	workload_fill(world);
	world_flush(world);
	sim_run_for(&world->v.executor, 5 * SIM_SECOND);
	rig_reopen(rig);
	scatter(rig, 0, rng);
	world_scrub(world);
	rig_require_all_whole(rig);
	for (unsigned i = 0; i < rig->count; i++) {
		const struct mls_member_stats stats = rig_stats(rig, i);

		SIM_REQUIRE(stats.bad_blocks > 100 && stats.repaired_blocks > 100 &&
				    stats.drops == 0,
			    "member %u has %" PRIu64 " bad blocks and %" PRIu64 " repaired", i,
			    stats.bad_blocks, stats.repaired_blocks);
	}

	/* And under load, where each reader has to find the sound copy for itself. */
	rig_require_current(rig);
	scatter(rig, 0, rng);
	world_stir(world);
	workload_churn(world, 200);
	world_check(world);
	SIM_REQUIRE(mls_volume_get_damage(world->v.volume, &(struct mls_range){0}, 1) == 0,
		    "the volume lists damage");
	rig_destroy(rig);
}
