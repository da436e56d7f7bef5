/* SPDX-License-Identifier: BSD-3-Clause */

/* A base that changes, moves, replays and splices blocks, while the volume is closed or open. */

#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define CLOSED_CASES 1500u
#define OPEN_CASES 60u
#define OLD_IMAGES 4u
/* The images that blocks are taken from: old ones, then these two. */
#define SIBLING OLD_IMAGES
#define STRANGER (OLD_IMAGES + 1)
#define SOURCES (OLD_IMAGES + 2)

struct loot {
	/* Closed. Its base is `latest`, and `receipt` names its last commit. */
	struct world *world;
	struct snapshot latest;
	struct layout layout;
	char receipt[MLS_RECEIPT_SIZE];
	/* A copy that went its own way, and another volume under the same key. */
	struct world *sibling;
	struct world *stranger;
	struct snapshot sources[SOURCES];
};

static struct snapshot
close_and_copy(struct world *world)
{
	world_flush(world);
	world_close(world);
	return world_snapshot(world, SIM_LOSE_NONE);
}

static void
gather(struct loot *loot, struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world = loot->world = world_start(&setup, rng), *reader;
	unsigned fork_at = sim_below(rng, OLD_IMAGES);
	struct mls_info info;

	mls_volume_get_info(world->v.volume, &info);
	for (unsigned i = 0; i < OLD_IMAGES; i++) {
		/* The images come ever closer, so the last differs by a commit or two. */
		workload_churn(world, 1200u >> 2 * i);
		world_flush(world);
		loot->sources[i] = world_snapshot(world, SIM_LOSE_NONE);
		if (i == fork_at) {
			loot->sibling = world_spawn(world, &loot->sources[i]);
			world_detach(loot->sibling);
		}
		if (sim_one_in(rng, 3)) {
			world_close(world);
			world_open(world);
			view_resume(world);
		}
	}
	workload_run(world, (struct mix){.requests = 8, .writes = 1});
	world_flush(world);
	loot->latest = world_snapshot(world, SIM_LOSE_NONE);
	world_close(world);
	if (sim_one_in(rng, 2)) {
		snapshot_free(&loot->latest);
		loot->latest = world_snapshot(world, SIM_LOSE_NONE);
	}

	reader = world_spawn(world, &loot->latest);
	reader->v.params.read_only = true;
	world_open(reader);
	loot->layout = layout_of(reader);
	mls_volume_get_receipt(reader->v.volume, loot->receipt);
	world_destroy(reader);

	world_open(loot->sibling);
	view_resume(loot->sibling);
	workload_churn(loot->sibling, sim_one_in(rng, 2) ? 20 : 400);
	loot->sources[SIBLING] = close_and_copy(loot->sibling);

	loot->stranger = world_create(&setup, rng);
	if (sim_one_in(rng, 2)) {
		memcpy(loot->stranger->v.params.uuid, info.uuid, MLS_UUID_SIZE);
	}
	world_format(loot->stranger);
	workload_churn(loot->stranger, 600);
	loot->sources[STRANGER] = close_and_copy(loot->stranger);
	world->relatives[0] = loot->sibling->model;
	world->relatives[1] = loot->stranger->model;
}

static void
release(struct loot *loot)
{
	for (unsigned i = 0; i < SOURCES; i++) {
		snapshot_free(&loot->sources[i]);
	}
	snapshot_free(&loot->latest);
	layout_free(&loot->layout);
	world_destroy(loot->sibling);
	world_destroy(loot->stranger);
	world_destroy(loot->world);
}

static void
splice(struct world *victim, const struct sim_image *source, uint64_t to, uint64_t from)
{
	const struct sim_page *page = sim_image_get(source, from);

	if (page != sim_image_get(&victim->v.device.image, to)) {
		sim_device_poke(&victim->v.device, to, page != NULL ? page->bytes : NULL);
	}
}

static void
attack(struct world *victim, const struct loot *loot, const struct layout *layout)
{
	struct sim_rng *rng = &victim->rng;
	const struct sim_image *source = &loot->sources[sim_below(rng, SOURCES)].image;
	struct sim_image present = sim_image_clone(&victim->v.device.image);
	enum mls_role role = layout_pick_role(layout, rng);
	uint64_t block = layout_pick(layout, role, rng), other, end;

	switch (sim_below(rng, 12)) {
	case 0:
	case 1:
		other = layout_pick(layout,
				    sim_one_in(rng, 4) ? layout_pick_role(layout, rng) : role, rng);
		splice(victim, &present, block, other);
		splice(victim, &present, other, block);
		break;
	case 2:
	case 3:
		splice(victim, source, block, block);
		break;
	case 4:
		end = block + sim_between(rng, 2, 64);
		for (other = block; other < SIM_MIN(end, victim->v.device.blocks); other++) {
			splice(victim, source, other, other);
		}
		break;
	case 5:
	case 6:
		for (size_t i = 0; i < layout->counts[role]; i++) {
			splice(victim, source, layout->blocks[role][i], layout->blocks[role][i]);
		}
		break;
	case 7:
		/* All but one role. */
		for (other = 0; other < victim->v.device.blocks; other++) {
			splice(victim, source, other, other);
		}
		for (size_t i = 0; i < layout->counts[role]; i++) {
			splice(victim, &present, layout->blocks[role][i], layout->blocks[role][i]);
		}
		break;
	default:
		layout_damage(victim, block);
	}
	sim_image_free(&present);
}

/* Returns whether the volume is at its last commit. */
static bool
judge_opened(struct world *victim, const struct loot *loot)
{
	struct view view = view_some(victim);
	bool latest = victim->setup.anchored || victim->v.params.receipt != NULL;

	if (!latest) {
		mls_volume_check_receipt(victim->v.volume, loot->receipt,
					 sim_volume_call(&victim->v));
		latest = sim_volume_wait(&victim->v) == 0;
	}
	if (latest) {
		view_require_flushed(victim, &view);
	} else {
		g_tally.rollbacks++;
		view_require_prefix(victim, &view);
	}
	if (latest && victim->owns_model) {
		model_adopt(victim->model, &view);
	}
	view_free(&view);
	return latest;
}

/* Compaction and cleaning of damaged blocks must not turn them into wrong ones that verify. */
static void
work_and_crash(struct world *victim)
{
	struct view view;

	victim->model->failures_expected = true;
	if (sim_one_in(&victim->rng, 2)) {
		world_stir(victim);
	}
	workload_churn(victim, 200);
	view = view_some(victim);
	view_require_current(victim, &view);
	view_free(&view);
	recovery_try(victim, SIM_TEAR);
}

static void
try_closed(struct loot *loot, struct sim_rng *rng)
{
	struct world *victim = world_spawn(loot->world, &loot->latest);
	bool goes_on = sim_one_in(rng, 50);
	int status;

	g_tally.tamper_cases++;
	victim->conduct = CONDUCT_HOSTILE;
	victim->v.params.read_only = !goes_on && sim_one_in(rng, 3);
	victim->v.params.receipt = sim_one_in(rng, 4) ? loot->receipt : NULL;
	if (goes_on) {
		world_detach(victim);
	}
	do {
		attack(victim, loot, &loot->layout);
	} while (sim_one_in(rng, 3));
	if (sim_one_in(rng, 8)) {
		/* One read of the open is answered differently from the others. */
		victim->v.device.other =
			sim_image_clone(&loot->sources[sim_below(rng, SOURCES)].image);
		sim_device_add_fault(&victim->v.device,
				     (struct sim_fault){.kind = SIM_FAULT_SUBSTITUTE,
							.ops = SIM_OP(MLS_DEVICE_READ),
							.skip = sim_below(rng, 24),
							.times = 1});
	}
	status = world_try_open(victim);
	if (status != 0) {
		g_tally.refusals++;
		SIM_REQUIRE(status == -EBADMSG || status == -ESTALE || status == -ENODATA ||
				    status == -EKEYREJECTED || status == -ENOTSUP ||
				    (status == -EIO && victim->v.device.faults_struck > 0),
			    "tampering refuses the open with %d: %s", status,
			    victim->v.error.message);
	} else if (judge_opened(victim, loot) && goes_on) {
		work_and_crash(victim);
	}
	world_destroy(victim);
}

void
scenario_tamper_closed(struct sim_rng *rng)
{
	struct loot loot;

	gather(&loot, rng);
	for (unsigned i = 0; i < CLOSED_CASES; i++) {
		try_closed(&loot, rng);
	}
	release(&loot);
}

static void
misread(struct world *victim, const struct loot *loot)
{
	struct sim_rng *rng = &victim->rng;
	struct sim_fault fault = {.ops = SIM_OP(MLS_DEVICE_READ), .skip = sim_below(rng, 20)};

	fault.kind = sim_one_in(rng, 2) ? SIM_FAULT_GARBLE : SIM_FAULT_SUBSTITUTE;
	fault.times = sim_between(rng, 1, 10);
	sim_image_free(&victim->v.device.other);
	victim->v.device.other = sim_image_clone(&loot->sources[sim_below(rng, SOURCES)].image);
	sim_device_add_fault(&victim->v.device, fault);
}

/* An open volume cannot even be rolled back, so the workload's own judging of reads is enough. */
static void
try_open(struct loot *loot, struct sim_rng *rng)
{
	struct world *victim = world_spawn(loot->world, &loot->latest);
	struct view view;

	world_detach(victim);
	world_open(victim);
	view_resume(victim);
	victim->conduct = CONDUCT_HOSTILE;
	victim->model->failures_expected = true;
	for (unsigned round = 0; round < 4; round++) {
		struct layout layout = layout_of(victim);
		struct mix mix = mix_random(victim, 60);

		g_tally.tamper_cases++;
		g_tally.open_tampers++;
		if (sim_one_in(rng, 3)) {
			misread(victim, loot);
		} else {
			attack(victim, loot, &layout);
		}
		layout_free(&layout);
		if (sim_one_in(rng, 8)) {
			world_stir(victim);
		}
		mix.reads += 50;
		workload_run(victim, mix);
	}
	view = view_some(victim);
	view_require_current(victim, &view);
	view_free(&view);
	recovery_try(victim, SIM_TEAR);
	world_destroy(victim);
}

void
scenario_tamper_open(struct sim_rng *rng)
{
	struct loot loot;

	gather(&loot, rng);
	for (unsigned i = 0; i < OPEN_CASES; i++) {
		try_open(&loot, rng);
	}
	release(&loot);
}
