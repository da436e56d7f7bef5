/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A crash leaves a commit on one member only, and the next open crashes too. The member that was
 * ahead is then lost. The other never failed, so it must still be the volume.
 */

#include "sim/members.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

struct twice {
	struct rig *rig;
	unsigned behind;
	unsigned cases;
};

static void
crash_again(struct world *world)
{
	struct twice *twice = world->crash_arg;
	struct rig_snapshot snapshot = rig_snapshot(twice->rig, true);
	struct rig *copy = rig_spawn(twice->rig, &snapshot);
	struct view view;

	g_tally.crash_cases++;
	twice->cases++;
	copy->world->v.params.read_only = true;
	rig_give(copy, 1u << twice->behind, true);
	world_open(copy->world);
	view = view_some(copy->world);
	view_require_flushed(copy->world, &view);
	view_free(&view);
	rig_destroy(copy);
	rig_snapshot_free(&snapshot);
}

static bool
lacks_last_commit(struct rig *rig, unsigned member)
{
	bool lacks;

	rig->world->v.params.read_only = true;
	rig_open(rig, false);
	lacks = rig_stats(rig, member).state != MLS_MEMBER_CURRENT;
	world_close(rig->world);
	rig->world->v.params.read_only = false;
	return lacks;
}

static void
crash_first(struct world *world)
{
	struct twice *first = world->crash_arg;
	struct rig_snapshot snapshot = rig_snapshot(first->rig, false);
	struct twice second = {.behind = first->behind};

	sim_image_free(&snapshot.images[first->behind]);
	snapshot.images[first->behind] = sim_device_crash_image(
		&first->rig->members[first->behind].device, SIM_LOSE_ALL, &world->rng);
	second.rig = rig_spawn(first->rig, &snapshot);
	if (lacks_last_commit(second.rig, second.behind)) {
		second.rig->world->crash_arg = &second;
		second.rig->world->at_crash_point = crash_again;
		rig_open(second.rig, false);
		SIM_REQUIRE(rig_stats(second.rig, second.behind).bad_blocks == 0,
			    "a member is blamed for a crash");
		first->cases += second.cases;
	}
	rig_destroy(second.rig);
	rig_snapshot_free(&snapshot);
}

void
scenario_mirror_twice(struct sim_rng *rng)
{
	struct setup setup = setup_plain();
	struct twice first = {.behind = sim_below(rng, 2)};
	struct world *world;

	setup.anchored = sim_one_in(rng, 2);
	setup.tuning.journal_edits = sim_between(rng, 2, 4);
	first.rig = rig_start(&setup, 2, rng);
	world = first.rig->world;
	workload_churn(world, 60);
	world_flush(world);
	world->crash_arg = &first;
	world->at_crash_point = crash_first;
	workload_request(world, MLS_IO_WRITE, 0, 8);
	world_flush(world);
	/* A rekey switches the header, and an open begins with a snapshot. */
	mls_volume_rekey(world->v.volume, &world->v.key, 1, 1, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	world->at_crash_point = NULL;
	world_close(world);
	world->at_crash_point = crash_first;
	rig_open(first.rig, false);
	SIM_REQUIRE(first.cases > 0, "no crash left a commit on one member only");
	rig_destroy(first.rig);
}
