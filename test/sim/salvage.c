/* SPDX-License-Identifier: BSD-3-Clause */

/* Salvage of volumes whose parity is gone. Each verdict is held against the undamaged volume. */

#include "mls/salvage.h"
#include "sim/layout.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"
#include "volume/volume.h"

#define CASES 12u
/* The records that lie in one block of a log, in whole or in part. */
#define BLOCK_RECORDS (MLS_BLOCK_SIZE / MLS_RECORD_SIZE + 2)

/* A closed volume as a crash just after a flush left it, and an undamaged copy that is open. */
struct subject {
	struct world *world;
	struct snapshot snapshot;
	struct world *sound;
	struct layout layout;
	struct view truth;
	/* If set, it strikes during each salvage. */
	struct sim_fault fault;
};

struct outcome {
	struct mls_salvage salvage;
	const struct subject *subject;
	/* If not NULL, what ordinary reads get from the damaged volume. */
	const struct view *readable;
	uint64_t position;
	/* In blocks: those with each verdict, and those that differ from the truth. */
	uint64_t verdicts[MLS_SALVAGE_LOST + 1];
	uint64_t wrong;
};

static struct world *
start(struct setup setup, uint32_t version, struct sim_rng *rng)
{
	struct world *world;

	setup.sync_mode = MLS_SYNC_ORDERED;
	world = world_create(&setup, rng);
	world->v.params.format_version = version;
	world_format(world);
	return world;
}

static struct subject
capture(struct world *world)
{
	struct subject subject = {.world = world};

	world_flush(world);
	subject.snapshot = world_snapshot(world, SIM_LOSE_ALL);
	subject.sound = world_spawn(world, &subject.snapshot);
	subject.sound->v.params.read_only = true;
	world_open(subject.sound);
	subject.layout = layout_of(subject.sound);
	subject.truth = view_all(subject.sound);
	view_require_flushed(subject.sound, &subject.truth);
	return subject;
}

static void
release(struct subject *subject)
{
	view_free(&subject->truth);
	layout_free(&subject->layout);
	snapshot_free(&subject->snapshot);
	world_destroy(subject->sound);
}

static void
destroy_block(struct world *victim, uint64_t block)
{
	uint8_t noise[MLS_BLOCK_SIZE];

	sim_fill(&victim->rng, noise, sizeof(noise));
	sim_device_poke(&victim->v.device, block, noise);
}

static struct world *
copy_without_parity(struct subject *subject)
{
	struct world *victim = world_spawn(subject->world, &subject->snapshot);

	g_tally.tamper_cases++;
	victim->conduct = CONDUCT_HOSTILE;
	victim->v.params.read_only = true;
	for (size_t i = 0; i < subject->layout.counts[MLS_ROLE_PARITY]; i++) {
		destroy_block(victim, subject->layout.blocks[MLS_ROLE_PARITY][i]);
	}
	return victim;
}

/* Destroys each copy of one block of a log's content, and none of its Merkle tree. */
static void
destroy_content(struct world *victim, const struct mls_log *log, uint64_t index)
{
	for (unsigned copy = 0; copy < log->copies; copy++) {
		uint64_t run = 1;

		destroy_block(victim,
			      mls_log_address(log, mls_log_position(log, 0, index) + copy, &run));
	}
}

static bool
once_held(const struct model *model, uint64_t unit, uint32_t stamp)
{
	for (uint32_t at = model->units[unit].newest; at != 0; at = model->versions[at].older) {
		if (model->ops[model->versions[at].op].stamp == stamp) {
			return true;
		}
	}
	return stamp == STAMP_ZERO;
}

static void
judge_block(struct outcome *outcome, enum mls_salvage_verdict verdict, const uint8_t *data)
{
	const struct model *model = outcome->subject->world->model;
	bool wrong = false;

	for (uint64_t at = 0; at < MLS_BLOCK_SIZE; at += model->unit_size) {
		const uint64_t offset = outcome->position + at, unit = offset / model->unit_size;
		const uint32_t stamp =
			data ? pattern_identify(data + at, offset, model->unit_size) : STAMP_ZERO;

		wrong |= stamp != outcome->subject->truth.stamps[unit];
		SIM_REQUIRE(!wrong || verdict != MLS_SALVAGE_CURRENT,
			    "unit %" PRIu64 " is called current, and is not", unit);
		SIM_REQUIRE(once_held(model, unit, stamp), "unit %" PRIu64 " never held stamp %u",
			    unit, stamp);
		SIM_REQUIRE(!outcome->readable || outcome->readable->stamps[unit] == STAMP_FAILED ||
				    verdict == MLS_SALVAGE_CURRENT,
			    "unit %" PRIu64 " can be read, and is not called current", unit);
	}
	outcome->wrong += wrong;
	outcome->verdicts[verdict]++;
	outcome->position += MLS_BLOCK_SIZE;
}

static int
judge_run(struct mls_salvage *salvage, const struct mls_salvage_run *run)
{
	struct outcome *outcome = SIM_OWNER(salvage, struct outcome, salvage);
	const uint8_t *data = run->data;

	SIM_REQUIRE(run->range.offset == outcome->position && run->range.length > 0,
		    "the runs do not join at %" PRIu64, outcome->position);
	SIM_REQUIRE(run->verdict != MLS_SALVAGE_LOST || !data, "a lost run comes with data");
	for (uint64_t at = 0; at < run->range.length; at += MLS_BLOCK_SIZE) {
		judge_block(outcome, run->verdict, data ? data + at : NULL);
	}
	return 0;
}

/* Salvages the victim, judges all that it is told, and destroys the victim. */
static struct outcome
salvage(const struct subject *subject, struct world *victim)
{
	struct outcome outcome = {.salvage.visit = judge_run, .subject = subject};
	const struct mls_salvage *told = &outcome.salvage;
	const bool opens = world_try_open(victim) == 0;
	struct view readable = {0};

	if (opens && subject->fault.times == 0 &&
	    sim_volume_stats(&victim->v).commit_sync_id ==
		    sim_volume_stats(&subject->sound->v).commit_sync_id) {
		readable = view_all(victim);
		outcome.readable = &readable;
	}
	if (opens) {
		world_close(victim);
	}
	victim->v.params.salvage = true;
	world_open(victim);
	if (subject->fault.times > 0) {
		sim_device_add_fault(&victim->v.device, subject->fault);
	}
	mls_volume_salvage(victim->v.volume, &outcome.salvage, sim_volume_call(&victim->v));
	world_expect(victim, 0, "mls_volume_salvage");
	SIM_REQUIRE(outcome.position == sim_volume_size(&victim->v), "the runs end early");
	SIM_REQUIRE(told->lost_bytes == mls_bytes(outcome.verdicts[MLS_SALVAGE_LOST]) &&
			    told->stale_bytes == mls_bytes(outcome.verdicts[MLS_SALVAGE_STALE]),
		    "the totals are not those of the runs");
	SIM_REQUIRE(mls_bytes(outcome.wrong) <= told->lost_at_most_bytes,
		    "%" PRIu64 " blocks are lost or old, but at most %" PRIu64
		    " bytes are said to be",
		    outcome.wrong, told->lost_at_most_bytes);
	SIM_REQUIRE(told->damage != 0 || told->lost_bytes + told->stale_bytes == 0,
		    "there is a loss, and no damage is named");
	outcome.readable = NULL;
	view_free(&readable);
	world_destroy(victim);
	return outcome;
}

/* Loses each block of the logs in some buckets in turn. Returns what that costs in all. */
static uint64_t
lose_each_block(struct subject *subject, uint32_t first_bucket, uint32_t end_bucket,
		enum mls_salvage_damage damage)
{
	const struct mls_store *store = &subject->sound->v.volume->store;
	uint64_t wrong = 0;

	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];

		if (log->bucket < first_bucket || log->bucket >= end_bucket) {
			continue;
		}
		for (uint64_t index = 0; index < mls_log_blocks(log); index++) {
			struct world *victim = copy_without_parity(subject);
			struct outcome outcome;

			destroy_content(victim, log, index);
			outcome = salvage(subject, victim);
			SIM_REQUIRE(outcome.wrong <= BLOCK_RECORDS,
				    "one block of a log cost %" PRIu64 " blocks", outcome.wrong);
			SIM_REQUIRE((outcome.salvage.damage & ~damage) == 0,
				    "damage %#x is named, not %#x", outcome.salvage.damage, damage);
			wrong += outcome.wrong;
		}
	}
	return wrong;
}

/* A table ends with both copies of an index block, whose keys the leaves give too. */
static void
lose_index_blocks(struct subject *subject)
{
	const struct mls_store *store = &subject->sound->v.volume->store;
	struct world *victim = copy_without_parity(subject);

	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];

		if (log->bucket >= MLS_BUCKET_TABLES && mls_log_blocks(log) > 2) {
			destroy_content(victim, log, mls_log_blocks(log) - 1);
			destroy_content(victim, log, mls_log_blocks(log) - 2);
		}
	}
	SIM_REQUIRE(salvage(subject, victim).salvage.lost_at_most_bytes == 0,
		    "the loss of index blocks cost data");
}

/*
 * With its index block and first leaf lost, a table's second leaf misreads for a while. Where the
 * two leaves meet is then unknown, and the second must not answer for the keys of the first.
 */
static void
misread_beside_lost_leaf(struct subject *subject)
{
	const struct mls_store *store = &subject->sound->v.volume->store;
	const struct mls_log *log = mls_store_next(store, mls_table_bucket(MLS_FAMILY_MAIN, 0), 0);
	uint64_t run = 1;

	for (unsigned times = 1; log && mls_log_blocks(log) > 3 && times < 24; times += 2) {
		struct world *victim = copy_without_parity(subject);

		destroy_content(victim, log, 0);
		destroy_content(victim, log, mls_log_blocks(log) - 1);
		destroy_content(victim, log, mls_log_blocks(log) - 2);
		subject->fault = (struct sim_fault){
			.kind = SIM_FAULT_SCRAMBLE,
			.ops = SIM_OP(MLS_DEVICE_READ),
			.block = mls_log_address(log, mls_log_position(log, 0, 1), &run),
			.count = 1,
			.times = times};
		SIM_REQUIRE(salvage(subject, victim).wrong <= 2 * BLOCK_RECORDS,
			    "two leaves cost more than their records");
	}
	subject->fault.times = 0;
}

/* Frames of every length, with overwrites and unmaps. */
static void
scribble(struct world *world, unsigned requests)
{
	struct sim_rng *rng = &world->rng;

	for (unsigned i = 0; i < requests; i++) {
		const uint64_t count = sim_one_in(rng, 8) ? sim_between(rng, 1, 40) : 1;

		workload_request(world, sim_one_in(rng, 4) ? MLS_IO_UNMAP : MLS_IO_WRITE,
				 sim_below(rng, world_blocks(world) - count), count);
		if (sim_one_in(rng, 10)) {
			world_flush(world);
		}
	}
}

static void
sweep_logs(struct sim_rng *rng, enum mls_salvage_damage damage)
{
	const bool wal = damage == MLS_SALVAGE_WAL;

	for (uint32_t version = 1; version <= 2; version++) {
		struct setup setup = setup_random(rng);
		struct world *world;
		uint64_t wrong = 0;

		setup.tuning.memtable_entries = wal ? 1024 : 256;
		setup.tuning.table_leaves = 4;
		world = start(setup, version, rng);
		workload_fill(world);
		/* The journal holds a WAL that is shorter than a block. */
		for (unsigned round = 0; round < (wal ? 3 : 2) || wrong == 0; round++) {
			struct subject subject = capture(world);

			SIM_REQUIRE(round < 20, "no damage ever costs anything");
			if (wal) {
				wrong += lose_each_block(&subject, MLS_BUCKET_WAL,
							 MLS_BUCKET_WAL + 1, damage);
			} else {
				wrong += lose_each_block(&subject, MLS_BUCKET_TABLES, UINT32_MAX,
							 damage);
				lose_index_blocks(&subject);
				misread_beside_lost_leaf(&subject);
			}
			release(&subject);
			scribble(world, 100);
		}
		world_destroy(world);
	}
}

void
scenario_salvage_wal(struct sim_rng *rng)
{
	sweep_logs(rng, MLS_SALVAGE_WAL);
}

void
scenario_salvage_tables(struct sim_rng *rng)
{
	sweep_logs(rng, MLS_SALVAGE_INDEX);
}

void
scenario_salvage_wreck(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	setup.tuning.memtable_entries <<= sim_below(rng, 3);
	world = start(setup, sim_between(rng, 1, 2), rng);
	workload_fill(world);
	for (unsigned i = 0; i < CASES; i++) {
		struct subject subject;
		struct world *victim;
		struct outcome outcome;

		workload_churn(world, 40);
		subject = capture(world);
		victim = copy_without_parity(&subject);
		for (unsigned role = MLS_ROLE_WAL; i > 0 && role < LAYOUT_ROLES; role++) {
			const unsigned odds = 1u << sim_below(rng, 6);

			for (size_t j = 0; j < subject.layout.counts[role]; j++) {
				if (sim_one_in(rng, odds)) {
					destroy_block(victim, subject.layout.blocks[role][j]);
				}
			}
		}
		outcome = salvage(&subject, victim);
		SIM_REQUIRE(i > 0 || outcome.salvage.damage == 0, "a sound volume has damage");
		release(&subject);
	}
	world_destroy(world);
}

/* Returns the number of blocks that it cost. */
static uint64_t
fail_reads(struct subject *subject, enum sim_fault_kind kind, uint64_t block, uint64_t times)
{
	subject->fault = (struct sim_fault){.kind = kind,
					    .ops = SIM_OP(MLS_DEVICE_READ),
					    .block = block,
					    .count = 1,
					    .times = times};
	return salvage(subject, copy_without_parity(subject)).wrong;
}

void
scenario_salvage_bad_sectors(struct sim_rng *rng)
{
	struct world *world = start(setup_plain(), sim_between(rng, 1, 2), rng);
	struct subject subject;
	uint64_t lost = 0;

	workload_fill(world);
	subject = capture(world);
	for (unsigned i = 0; i < CASES / 3 || lost == 0; i++) {
		const uint64_t data = layout_pick(&subject.layout, MLS_ROLE_DATA, rng);
		const uint64_t table = layout_pick(&subject.layout, MLS_ROLE_LBT, rng);
		const enum sim_fault_kind kind = i % 2 ? SIM_FAULT_FAIL : SIM_FAULT_SCRAMBLE;
		const uint64_t cost = fail_reads(&subject, SIM_FAULT_FAIL, data, SIM_FOREVER);

		SIM_REQUIRE(i < 4 * CASES, "no bad sector is ever noticed");
		SIM_REQUIRE(cost <= 1, "a bad sector of data cost %" PRIu64 " blocks", cost);
		SIM_REQUIRE(fail_reads(&subject, SIM_FAULT_FAIL, table, SIM_FOREVER) <=
				    BLOCK_RECORDS,
			    "a bad sector of a table cost more than its records");
		SIM_REQUIRE(fail_reads(&subject, kind, data, 2) +
					    fail_reads(&subject, kind, table, 2) ==
				    0,
			    "a fault that passes cost data");
		lost += cost;
	}
	release(&subject);
	world_destroy(world);
}

static struct outcome
lose_first_block(struct subject *subject, uint32_t bucket, const char *receipt)
{
	const struct mls_log *log = mls_store_next(&subject->sound->v.volume->store, bucket, 0);
	struct world *victim = copy_without_parity(subject);

	SIM_REQUIRE(mls_log_blocks(log) > 0, "the log in bucket %u has no whole block", bucket);
	destroy_content(victim, log, 0);
	victim->v.params.receipt = receipt;
	return salvage(subject, victim);
}

void
scenario_salvage_epochs(struct sim_rng *rng)
{
	/*
	 * Enough for the logs of keys and epochs to fill a block, which else stay in the journal.
	 */
	const unsigned opens = 180;
	struct setup setup = setup_plain();
	struct world *world;
	char first[MLS_RECEIPT_SIZE], last[MLS_RECEIPT_SIZE];
	struct subject subject;
	struct outcome outcome;

	setup.tuning.data_keys = setup.tuning.lineage_epochs = 4 * opens;
	world = start(setup, sim_between(rng, 1, 2), rng);
	mls_volume_get_receipt(world->v.volume, first);
	for (unsigned i = 0; i < opens; i++) {
		world_close(world);
		world_open(world);
		workload_request(world, MLS_IO_WRITE, i, 1);
	}
	subject = capture(world);
	mls_volume_get_receipt(world->v.volume, last);

	outcome = lose_first_block(&subject, MLS_BUCKET_KEYS, last);
	SIM_REQUIRE((outcome.salvage.damage & MLS_SALVAGE_KEYS) && outcome.wrong > 0 &&
			    outcome.wrong <= MLS_BLOCK_SIZE / MLS_KEY_RECORD_SIZE + 1 &&
			    outcome.salvage.stale_bytes == 0,
		    "one block of keys cost %" PRIu64 " blocks", outcome.wrong);
	outcome = lose_first_block(&subject, MLS_BUCKET_LINEAGE, last);
	SIM_REQUIRE(outcome.salvage.lost_at_most_bytes == 0, "the last receipt needs old epochs");
	outcome = lose_first_block(&subject, MLS_BUCKET_LINEAGE, first);
	SIM_REQUIRE((outcome.salvage.damage & MLS_SALVAGE_FRESHNESS) && outcome.wrong == 0 &&
			    outcome.verdicts[MLS_SALVAGE_CURRENT] == 0,
		    "a receipt that cannot be checked is passed over in silence");
	release(&subject);
	world_destroy(world);
}

/* Destroys both copies of the commits of the last flush but one. Returns whether that cost data. */
static bool
cut_journal(struct world *world)
{
	struct snapshot stages[2];
	uint64_t restarts[2];
	struct subject subject;
	struct world *victim;
	struct outcome outcome;

	for (unsigned i = 0; i < SIM_COUNT(stages); i++) {
		workload_request(world, MLS_IO_WRITE, i, 1);
		world_flush(world);
		stages[i] = world_snapshot(world, SIM_LOSE_ALL);
		restarts[i] = sim_volume_stats(&world->v).commit_snapshots;
	}
	/* Those commits started both areas of the journal, so nothing would be left to salvage. */
	if (restarts[1] - restarts[0] >= 2) {
		snapshot_free(&stages[0]);
		snapshot_free(&stages[1]);
		return false;
	}
	workload_request(world, MLS_IO_WRITE, 2, 1);
	subject = capture(world);
	victim = copy_without_parity(&subject);
	for (size_t i = 0; i < subject.layout.counts[MLS_ROLE_JOURNAL]; i++) {
		const uint64_t block = subject.layout.blocks[MLS_ROLE_JOURNAL][i];
		const struct sim_page *page = sim_image_get(&stages[1].image, block);

		if (page != sim_image_get(&stages[0].image, block) &&
		    page == sim_image_get(&subject.snapshot.image, block)) {
			destroy_block(victim, block);
		}
	}
	outcome = salvage(&subject, victim);
	SIM_REQUIRE(outcome.wrong == 0 || (outcome.verdicts[MLS_SALVAGE_CURRENT] == 0 &&
					   (outcome.salvage.damage & MLS_SALVAGE_JOURNAL)),
		    "lost commits are not reported");
	/* The lost commits may have freed logs of the earlier one, and their space been reused. */
	SIM_REQUIRE(outcome.verdicts[MLS_SALVAGE_LOST] < world_blocks(world) / 2 ||
			    (outcome.salvage.damage & MLS_SALVAGE_INDEX),
		    "two lost commits cost most of the volume");
	for (unsigned i = 0; i < SIM_COUNT(stages); i++) {
		snapshot_free(&stages[i]);
	}
	release(&subject);
	return outcome.wrong > 0;
}

void
scenario_salvage_journal(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;
	unsigned cuts = 0;

	setup.anchored = false;
	world = start(setup, sim_between(rng, 1, 2), rng);
	workload_fill(world);
	for (unsigned i = 0; i < CASES / 2 || cuts == 0; i++) {
		SIM_REQUIRE(i < 8 * CASES, "no lost commit is ever noticed");
		scribble(world, 10);
		cuts += cut_journal(world);
	}
	world_destroy(world);

	/*
	 * A young volume's next snapshot is much larger than its first, and the edits lie beyond.
	 */
	for (const uint64_t end = g_tally.tamper_cases + CASES; g_tally.tamper_cases < end;) {
		setup = setup_random(rng);
		setup.anchored = false;
		setup.tuning.journal_edits = 2;
		world = start(setup, sim_between(rng, 1, 2), rng);
		workload_fill(world);
		scribble(world, 10);
		cut_journal(world);
		world_destroy(world);
	}
}
