/* SPDX-License-Identifier: BSD-3-Clause */

/* What one block may cost, by what it holds, if it is lost together with its log's parity. */

#include "sim/layout.h"
#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define CASES 16u
/* A record takes 32 bytes at least. */
#define LEAF_RECORDS (MLS_BLOCK_SIZE / 32)

/* A closed volume, as a crash just after a flush left it. */
struct subject {
	struct world *world;
	struct snapshot snapshot;
	struct layout layout;
};

static void
prepare_with(struct subject *subject, struct setup setup, struct sim_rng *rng, bool sequential)
{
	struct world *world;

	setup.sync_mode = MLS_SYNC_ORDERED;
	world = subject->world = world_start(&setup, rng);
	workload_fill(world);
	if (!sequential) {
		workload_churn(world, 600);
	}
	for (unsigned i = 0; i < 3; i++) {
		workload_request(world, MLS_IO_WRITE, world_blocks(world) - 1 - i, 1);
		world_flush(world);
	}
	subject->snapshot = world_snapshot(world, SIM_LOSE_ALL);
	subject->layout = layout_of_snapshot(world, &subject->snapshot);
	world_close(world);
}

static void
prepare(struct subject *subject, struct sim_rng *rng, bool sequential)
{
	prepare_with(subject, setup_random(rng), rng, sequential);
}

static void
release(struct subject *subject)
{
	layout_free(&subject->layout);
	snapshot_free(&subject->snapshot);
	world_destroy(subject->world);
}

static struct world *
damaged_copy(struct subject *subject, uint64_t block)
{
	struct world *victim = world_spawn(subject->world, &subject->snapshot);

	g_tally.tamper_cases++;
	layout_destroy(victim, block);
	return victim;
}

static struct world *
open_damaged(struct subject *subject, enum mls_role role)
{
	uint64_t block = layout_pick(&subject->layout, role, &subject->world->rng);
	struct world *victim = damaged_copy(subject, block);

	world_detach(victim);
	world_open(victim);
	return victim;
}

static void
require_whole(struct world *victim)
{
	struct view view = view_some(victim);

	view_require_flushed(victim, &view);
	view_free(&view);
}

/* Damage to another block, after an open has mended the first, must cost nothing either. */
static void
try_root_block(struct subject *subject, enum mls_role role, uint64_t block)
{
	struct world *victim = damaged_copy(subject, block);
	struct layout layout;

	world_open(victim);
	require_whole(victim);
	layout = layout_of(victim);
	sim_volume_crash(&victim->v, SIM_LOSE_ALL);
	layout_damage(victim, role == MLS_ROLE_HEADER
				      ? MLS_HEADER_A_BLOCK + MLS_HEADER_B_BLOCK - block
				      : layout_pick(&layout, role, &victim->rng));
	layout_free(&layout);
	g_tally.tamper_cases++;
	world_open(victim);
	require_whole(victim);
	world_destroy(victim);
}

void
scenario_damage_root(struct sim_rng *rng)
{
	const struct layout *layout;
	struct subject subject;

	prepare(&subject, rng, false);
	layout = &subject.layout;
	for (unsigned i = 0; i < CASES; i++) {
		try_root_block(&subject, MLS_ROLE_HEADER,
			       i % 2 ? MLS_HEADER_A_BLOCK : MLS_HEADER_B_BLOCK);
	}
	for (size_t i = 0; i < layout->counts[MLS_ROLE_JOURNAL]; i++) {
		try_root_block(&subject, MLS_ROLE_JOURNAL, layout->blocks[MLS_ROLE_JOURNAL][i]);
	}
	release(&subject);
}

/*
 * Returns whether the open was refused. It need not be if a later snapshot has replaced the commit.
 */
static bool
lose_commit(struct world *world)
{
	struct snapshot stages[3];
	struct world *victim;
	struct layout layout;
	int status;

	for (unsigned i = 0; i < SIM_COUNT(stages); i++) {
		workload_request(world, MLS_IO_WRITE, i, 1);
		world_flush(world);
		stages[i] = world_snapshot(world, SIM_LOSE_ALL);
	}
	layout = layout_of(world);
	victim = world_spawn(world, &stages[2]);
	for (size_t i = 0; i < layout.counts[MLS_ROLE_JOURNAL]; i++) {
		uint64_t block = layout.blocks[MLS_ROLE_JOURNAL][i];
		const struct sim_page *page = sim_image_get(&stages[1].image, block);

		if (page != sim_image_get(&stages[0].image, block) &&
		    page == sim_image_get(&stages[2].image, block)) {
			sim_device_flip_bit(&victim->v.device, block, sim_next(&world->rng));
		}
	}
	g_tally.tamper_cases++;
	status = world_try_open(victim);
	if (status == 0) {
		require_whole(victim);
	} else {
		world_expect_refusal(victim, -EBADMSG, "journal");
	}
	for (unsigned i = 0; i < SIM_COUNT(stages); i++) {
		snapshot_free(&stages[i]);
	}
	layout_free(&layout);
	world_destroy(victim);
	return status != 0;
}

void
scenario_cut_journal(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	unsigned refused = 0;

	setup.anchored = false;
	world = world_start(&setup, rng);
	for (unsigned i = 0; i < CASES || refused == 0; i++) {
		SIM_REQUIRE(i < 8 * CASES, "no lost commit is ever noticed");
		workload_churn(world, 20);
		refused += lose_commit(world);
	}
	world_destroy(world);
}

/* Returns whether the block was one that the WAL needs. */
static bool
try_wal_block(struct subject *subject, uint64_t block)
{
	struct world *victim = damaged_copy(subject, block);
	int status = world_try_open(victim);

	if (status == 0) {
		require_whole(victim);
	} else {
		world_expect_refusal(victim, -EBADMSG, "WAL");
		victim->v.params.read_only = victim->v.params.salvage = true;
		world_open(victim);
	}
	world_destroy(victim);
	return status != 0;
}

void
scenario_damage_wal(struct sim_rng *rng)
{
	unsigned refused = 0;

	/* The journal holds a WAL that is shorter than a block. */
	for (unsigned attempt = 0; refused == 0; attempt++) {
		struct setup setup = setup_random(rng);
		struct subject subject;

		SIM_REQUIRE(attempt < 20, "no damage to the WAL is ever noticed");
		setup.tuning.memtable_entries = 1024;
		prepare_with(&subject, setup, rng, false);
		for (size_t i = 0; i < subject.layout.counts[MLS_ROLE_WAL]; i++) {
			refused += try_wal_block(&subject, subject.layout.blocks[MLS_ROLE_WAL][i]);
		}
		release(&subject);
	}
}

static bool
is_listed(const struct mls_range *ranges, size_t count, uint64_t block)
{
	for (size_t i = 0; i < count; i++) {
		if (block * MLS_BLOCK_SIZE - ranges[i].offset < ranges[i].length) {
			return true;
		}
	}
	return false;
}

/* A scrub must list what reads then fail on, and nothing else may be wrong. Returns the view. */
static struct view
survey_damage(struct world *victim)
{
	static struct mls_range ranges[MLS_DAMAGE_RANGES];
	struct view view;
	size_t count;

	victim->conduct = CONDUCT_HOSTILE;
	world_scrub(victim);
	count = mls_volume_get_damage(victim->v.volume, ranges, SIM_COUNT(ranges));
	view = view_all(victim);
	view_require_flushed(victim, &view);
	model_adopt(victim->model, &view);
	for (uint64_t block = 0; block < world_blocks(victim); block++) {
		SIM_REQUIRE(!view_block_failed(victim, &view, block) ||
				    is_listed(ranges, count, block),
			    "block %" PRIu64 " fails, and the scrub did not list it", block);
	}
	return view;
}

/* Once the failed blocks are written or unmapped, the volume is as good as new, and as large. */
static void
heal(struct world *victim, struct view *view)
{
	enum mls_io_type type = sim_one_in(&victim->rng, 2) ? MLS_IO_WRITE : MLS_IO_UNMAP;

	/* Compaction waits for a lost leaf, so the index may have no room for these. */
	mls_volume_accept_loss(victim->v.volume, sim_volume_call(&victim->v));
	world_expect(victim, 0, "giving up damage");
	victim->conduct = CONDUCT_HONEST;
	for (uint64_t block = 0; block < world_blocks(victim); block++) {
		if (view_block_failed(victim, view, block)) {
			workload_request(victim, type, block, 1);
		}
	}
	view_free(view);
	workload_churn(victim, 100);
	workload_fill(victim);
	recovery_reopen(victim);
	world_destroy(victim);
}

void
scenario_damage_data(struct sim_rng *rng)
{
	struct subject subject;
	uint64_t lost = 0;

	prepare(&subject, rng, true);
	for (unsigned i = 0; i < CASES / 4 || lost == 0; i++) {
		struct world *victim = open_damaged(&subject, MLS_ROLE_DATA);
		struct view view = survey_damage(victim);
		uint64_t failed = view_count_failed(victim, &view);

		SIM_REQUIRE(i < 4 * CASES, "no damage to data is ever noticed");
		SIM_REQUIRE(failed <= 1, "one data block cost %" PRIu64, failed);
		lost += failed;
		heal(victim, &view);
	}
	release(&subject);
}

/* Compaction meets the damage with no scrub to find it first. Writes go on until it has to wait. */
static void
work_beside_damage(struct world *victim)
{
	struct view view;
	int status = 0;

	victim->model->failures_expected = true;
	for (unsigned i = 0; i < 400 && status == 0; i++) {
		uint64_t block = sim_below(&victim->rng, world_blocks(victim));

		status = workload_request(victim, MLS_IO_WRITE, block, 1);
	}
	SIM_REQUIRE(status == 0 || sim_volume_stats(&victim->v).index_status == MLS_WORK_WAITING,
		    "a write beside a damaged table failed: %s", victim->v.executor.last_log);
	SIM_REQUIRE(world_flush(victim) == 0, "a flush beside a damaged table failed");
	view = view_all(victim);
	view_require_current(victim, &view);
	view_free(&view);
}

void
scenario_damage_table(struct sim_rng *rng)
{
	struct subject subject;

	/* Only after writes in order is a leaf's range as short as its records are few. */
	for (unsigned sequential = 0; sequential < 2; sequential++) {
		prepare(&subject, rng, sequential);
		for (unsigned i = 0; i < CASES / 2; i++) {
			struct world *victim = open_damaged(&subject, MLS_ROLE_LBT);
			struct view view;

			/* The first to meet the damage is a read, a compaction or the scrub. */
			victim->conduct = CONDUCT_HOSTILE;
			if (i % 3 == 0) {
				require_whole(victim);
			} else if (i % 3 == 1) {
				work_beside_damage(victim);
			}
			view = survey_damage(victim);
			SIM_REQUIRE(!sequential || view_count_failed(victim, &view) <= LEAF_RECORDS,
				    "one table block cost %" PRIu64 " blocks",
				    view_count_failed(victim, &view));
			heal(victim, &view);
		}
		release(&subject);
	}
}

void
scenario_damage_hints(struct sim_rng *rng)
{
	struct subject subject;

	prepare(&subject, rng, false);
	for (unsigned i = 0; i < CASES / 2; i++) {
		enum mls_role role = i % 2 && subject.layout.counts[MLS_ROLE_RIT] > 0
					     ? MLS_ROLE_RIT
					     : MLS_ROLE_BVT;
		struct world *victim = open_damaged(&subject, role);

		require_whole(victim);
		workload_churn(victim, 300);
		workload_fill(victim);
		world_scrub(victim);
		SIM_REQUIRE(sim_volume_stats(&victim->v).failed_damaged_bytes == 0,
			    "damage to a hint made data unreadable");
		recovery_reopen(victim);
		world_destroy(victim);
	}
	release(&subject);
}

/* Until the scrub has committed its work, a copy is as damaged as the volume was. */
static void
at_scrub_point(struct world *world)
{
	struct snapshot snapshot = world_snapshot(world, sim_below(&world->rng, SIM_LOSSES));
	struct world *copy = world_spawn(world, &snapshot);

	g_tally.crash_cases++;
	world_open(copy);
	require_whole(copy);
	world_scrub(copy);
	world_check(copy);
	snapshot_free(&snapshot);
	world_destroy(copy);
}

void
scenario_crash_scrub(struct sim_rng *rng)
{
	static const enum mls_role roles[] = {MLS_ROLE_HEADER, MLS_ROLE_JOURNAL, MLS_ROLE_BVT};
	struct subject subject;

	prepare(&subject, rng, false);
	for (size_t i = 0; i < SIM_COUNT(roles); i++) {
		struct world *victim = world_spawn(subject.world, &subject.snapshot);
		struct layout layout;

		world_detach(victim);
		world_open(victim);
		layout = layout_of(victim);
		layout_damage(victim, layout_pick(&layout, roles[i], rng));
		layout_free(&layout);
		victim->at_crash_point = at_scrub_point;
		world_scrub(victim);
		world_flush(victim);
		victim->at_crash_point = NULL;
		world_scrub(victim);
		SIM_REQUIRE(sim_volume_stats(&victim->v).scrub_bad_metadata_blocks == 0,
			    "a scrub left a block of role %d bad", roles[i]);
		recovery_crash(victim, SIM_TEAR);
		world_destroy(victim);
	}
	release(&subject);
}
