/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The epoch that a rekey begins. The forger here has the engine's insides for a tool, a removed key
 * with an old header, and every state that the base has been in.
 */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/workload.h"
#include "l3_block/parts.h"
#include "volume/freshness/receipt.h"
#include "volume/state/epoch.h"
#include "volume/volume.h"

#define ENTRY_SIZE (MLS_SEED_SIZE + 8u)
#define MOST_SEEDS 256u
#define SHORT_LINEAGE 4u

static const struct mix g_load = {.requests = 40, .depth = 4, .writes = 4, .flushes = 1};

struct seeds {
	uint8_t seeds[MOST_SEEDS][MLS_SEED_SIZE];
	unsigned count;
};

/* What the old volume key gives away, and the header under which it does. */
struct spy {
	uint8_t header[MLS_BLOCK_SIZE];
	struct seeds known;
	/* From before the rekey. */
	char receipt[MLS_RECEIPT_SIZE];
};

static void
note_seed(struct seeds *seeds, const uint8_t *seed)
{
	for (unsigned i = 0; i < seeds->count; i++) {
		if (memcmp(seeds->seeds[i], seed, MLS_SEED_SIZE) == 0) {
			return;
		}
	}
	SIM_REQUIRE(seeds->count < MOST_SEEDS, "too many seeds");
	memcpy(seeds->seeds[seeds->count++], seed, MLS_SEED_SIZE);
}

static int
read_lineage(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_reader *reader = mls_reader_create(admin->state->disk, NULL, MLS_READ_AHEAD);
	uint8_t seed[MLS_SEED_SIZE];

	for (struct mls_log *log = mls_store_next(admin->state->store, MLS_BUCKET_LINEAGE, 0); log;
	     log = mls_store_next(admin->state->store, MLS_BUCKET_LINEAGE, log->id)) {
		for (uint64_t at = 0; at < log->length; at += ENTRY_SIZE) {
			SIM_REQUIRE(mls_read(reader, log, at, sizeof(seed), seed) == 0,
				    "the lineage is unreadable");
			note_seed((struct seeds *)args->data, seed);
		}
	}
	mls_reader_destroy(reader);
	return 0;
}

static void
collect_seeds(struct world *world, struct seeds *seeds)
{
	mls_admin_call(&world->v.volume->admin, sim_volume_call(&world->v), read_lineage,
		       (struct mls_call_args){.data = seeds});
	world_expect(world, 0, "reading the lineage");
}

/* Reads the base as it is now with the old volume key, for as long as that opens a commit. */
static void
spy_on(struct world *world, struct spy *spy)
{
	struct snapshot snapshot = world_snapshot(world, SIM_LOSE_NONE);
	struct world *copy = world_spawn(world, &snapshot);

	sim_device_poke(&copy->v.device, MLS_HEADER_A_BLOCK, spy->header);
	sim_device_poke(&copy->v.device, MLS_HEADER_B_BLOCK, spy->header);
	copy->v.params.read_only = true;
	copy->v.params.accept_rollback = world->setup.anchored;
	copy->conduct = CONDUCT_HOSTILE;
	if (world_try_open(copy) == 0) {
		collect_seeds(copy, &spy->known);
	}
	snapshot_free(&snapshot);
	world_destroy(copy);
}

static void
start_spying(struct world *world, struct spy *spy, void (*at_crash_point)(struct world *world))
{
	memcpy(spy->header, world->v.volume->state.header_block, MLS_BLOCK_SIZE);
	mls_volume_get_receipt(world->v.volume, spy->receipt);
	spy->known.count = 0;
	spy_on(world, spy);
	SIM_REQUIRE(spy->known.count > 0, "the old volume key shows no seed at all");
	world->at_crash_point = at_crash_point;
	world->crash_arg = spy;
}

static void
at_spying_point(struct world *world)
{
	spy_on(world, world->crash_arg);
}

static int
rekey(struct world *world, bool under_load)
{
	mls_volume_rekey(world->v.volume, &world->v.key, 1, 0, sim_volume_call(&world->v));
	if (under_load && !world->model->atomic) {
		workload_run(world, g_load);
	}
	return sim_volume_wait(&world->v);
}

static void
advance(struct world *world, unsigned commits)
{
	for (unsigned i = 0; i < commits; i++) {
		workload_request(world, MLS_IO_WRITE, i, 1);
		world_flush(world);
	}
}

/* Lists the seed in `data` as the epoch of every commit from the next up to number `count`. */
static int
graft(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_volume_state *state = admin->state;
	const struct mls_commit_stages enter = {
		.what = "a graft", .before_cut = mls_state_enter_epoch, .arg = state};
	int rc = mls_state_draw_epoch(state);

	memcpy(state->next_epoch.seed, args->data, MLS_SEED_SIZE);
	rc = rc != 0 ? rc : mls_state_prepare_epoch(state);
	rc = rc != 0 ? rc : mls_blocks_commit(state->blocks, &enter);
	while (rc == 0 && mls_journal_last(state->journal).sync_id < args->count) {
		rc = mls_blocks_commit(state->blocks, NULL);
	}
	return rc;
}

/* A sound volume under the old header, made with key 0, that claims commit `sync_id`. */
static struct snapshot
forge(struct world *world, const struct snapshot *old, const uint8_t *seed, uint64_t sync_id)
{
	struct world *forger = world_spawn(world, old);
	struct snapshot forgery;

	forger->v.key = sim_key(0);
	forger->v.params.accept_rollback = true;
	world_open(forger);
	mls_admin_call(&forger->v.volume->admin, sim_volume_call(&forger->v), graft,
		       (struct mls_call_args){.data = seed, .count = sync_id});
	world_expect(forger, 0, "forging");
	world_close(forger);
	world_open(forger);
	world_close(forger);
	forgery = world_snapshot(forger, SIM_LOSE_NONE);
	world_destroy(forger);
	return forgery;
}

/* What the owner has kept from the moment at which the rekey returned. */
struct witnesses {
	struct sim_anchor anchor;
	char receipt[MLS_RECEIPT_SIZE];
	struct mls_mark mark;
};

/* Returns how many of the two witnesses, each asked alone, let the owner's key open the forgery. */
static unsigned
count_fooled(struct world *world, const struct snapshot *old, const uint8_t *seed,
	     const struct witnesses *witnesses)
{
	struct snapshot forgery = forge(world, old, seed, witnesses->mark.commit.sync_id);
	unsigned fooled = 0;

	for (unsigned by_anchor = 0; by_anchor < 2; by_anchor++) {
		struct world *victim;
		int status;

		/*
		 * For the receipt's turn the anchor is the forger's own, and so has no objection.
		 */
		forgery.anchor = by_anchor ? witnesses->anchor : forgery.anchor;
		victim = world_spawn(world, &forgery);
		victim->v.params.receipt = by_anchor ? NULL : witnesses->receipt;
		g_tally.tamper_cases++;
		status = world_try_open(victim);
		SIM_REQUIRE(
			status == 0 ||
				(status == -ESTALE && strstr(victim->v.error.message, "fork") &&
				 strstr(victim->v.error.message, by_anchor ? "anchor" : "receipt")),
			"a forgery gives %d: %s", status, victim->v.error.message);
		fooled += status == 0;
		world_destroy(victim);
	}
	snapshot_free(&forgery);
	return fooled;
}

static void
replace_key(struct world *world, struct snapshot *old)
{
	const struct mls_key removed = sim_key(0);

	world->v.key = sim_key(1);
	mls_volume_add_key(world->v.volume, &world->v.key, sim_volume_call(&world->v));
	world_expect(world, 0, "adding a key");
	*old = world_snapshot(world, SIM_LOSE_NONE);
	mls_volume_remove_key(world->v.volume, &removed, NULL, sim_volume_call(&world->v));
	world_expect(world, 0, "removing a key");
	world->identity.keys_before = world->identity.keys_after = 1u << 1;
}

void
scenario_forgery(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct witnesses witnesses;
	struct seeds all = {0};
	struct snapshot old;
	struct world *world;
	struct spy spy;

	setup.anchored = true;
	setup.tuning.lineage_epochs = sim_one_in(rng, 2) ? SHORT_LINEAGE : 0;
	world = world_start(&setup, rng);
	workload_churn(world, 100);
	world_flush(world);
	world->v.params.anchor_interval_ms = sim_one_in(rng, 2) ? 60000 : 0;
	recovery_reopen(world);
	replace_key(world, &old);
	advance(world, 8);

	start_spying(world, &spy, at_spying_point);
	SIM_REQUIRE(rekey(world, sim_one_in(rng, 2)) == 0, "rekey: %s", world->v.error.message);
	world->at_crash_point = NULL;
	witnesses.anchor = world->anchor;
	mls_volume_get_receipt(world->v.volume, witnesses.receipt);
	SIM_REQUIRE(mls_receipt_parse(witnesses.receipt, &witnesses.mark, NULL) == 0, "no receipt");

	/* The forger also has the epoch's id, which is in clear. */
	note_seed(&spy.known, witnesses.mark.commit.epoch);
	for (unsigned i = 0; i < spy.known.count; i++) {
		SIM_REQUIRE(count_fooled(world, &old, spy.known.seeds[i], &witnesses) == 0,
			    "a volume that was forged with the old volume key is accepted");
	}

	/* The seed is all that it lacks. */
	all = spy.known;
	collect_seeds(world, &all);
	SIM_REQUIRE(all.count == spy.known.count + 1 &&
			    count_fooled(world, &old, all.seeds[all.count - 1], &witnesses) == 2,
		    "even the true seed makes no forgery, so the refusals prove nothing");
	snapshot_free(&old);
	world_destroy(world);
}

static void
require_descent(struct world *world, const char *receipt)
{
	mls_volume_check_receipt(world->v.volume, receipt, sim_volume_call(&world->v));
	world_expect(world, 0, "checking a receipt");
}

/* Whatever is left passes the anchor, the receipt from before, and the receipt of this instant. */
static void
try_crash(struct world *world, const struct spy *spy, enum sim_loss loss)
{
	struct snapshot snapshot = world_snapshot(world, loss);
	struct world *copy = world_spawn(world, &snapshot);
	char receipt[MLS_RECEIPT_SIZE];
	struct mls_mark mark;

	mls_volume_get_receipt(world->v.volume, receipt);
	SIM_REQUIRE(mls_receipt_parse(receipt, &mark, NULL) == 0 && mark.age < mark.commit.sync_id,
		    "commit %" PRIu64 " has the age %" PRIu32, mark.commit.sync_id, mark.age);
	g_tally.crash_cases++;
	copy->v.params.receipt = receipt;
	world_open(copy);
	require_descent(copy, spy->receipt);
	snapshot_free(&snapshot);
	world_destroy(copy);
}

static void
at_switch_point(struct world *world)
{
	struct spy *spy = world->crash_arg;
	unsigned known = spy->known.count;

	recovery_at_every_point(world);
	try_crash(world, spy, sim_below(&world->rng, SIM_LOSSES));
	spy_on(world, spy);
	SIM_REQUIRE(spy->known.count == known, "a rekey's seed is under the old volume key");
}

/* Each write and flush of the switch fails in turn. The close must not commit the seed either. */
static void
fail_switches(struct world *world)
{
	struct snapshot snapshot = world_snapshot(world, SIM_LOSE_NONE);
	int status = -EIO;

	for (uint64_t skip = 0; status != 0; skip++) {
		struct world *copy = world_spawn(world, &snapshot);
		struct spy spy;
		unsigned known;

		world_open(copy);
		start_spying(copy, &spy, NULL);
		known = spy.known.count;
		copy->conduct = CONDUCT_FAILING;
		sim_device_add_fault(
			&copy->v.device,
			(struct sim_fault){SIM_FAULT_FAIL,
					   SIM_OP(MLS_DEVICE_WRITE) | SIM_OP(MLS_DEVICE_FLUSH),
					   .skip = skip, .times = 1});
		status = rekey(copy, false);
		try_crash(copy, &spy, SIM_TEAR);
		world_close(copy);
		spy_on(copy, &spy);
		SIM_REQUIRE(spy.known.count == known, "a failed rekey gives its seed away");
		world_destroy(copy);
	}
	snapshot_free(&snapshot);
}

static void
switch_under_crashes(struct world *world)
{
	struct spy spy;

	world_flush(world);
	fail_switches(world);
	start_spying(world, &spy, at_switch_point);
	SIM_REQUIRE(rekey(world, true) == 0, "rekey: %s", world->v.error.message);
	world->at_crash_point = NULL;
	require_descent(world, spy.receipt);
	world_flush(world);
	world_settle(world);
}

void
scenario_crash_epochs(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world;

	/* Every entry starts a log of its own. */
	setup.anchored = true;
	setup.tuning.lineage_epochs = SHORT_LINEAGE;
	world = world_start(&setup, rng);
	workload_churn(world, 60);
	for (unsigned i = 0; i < SHORT_LINEAGE; i++) {
		recovery_reopen(world);
	}
	switch_under_crashes(world);
	world_destroy(world);

	/* An entry fills a block of a log, first in the failing copies and then in the world. */
	setup.anchored = sim_one_in(rng, 2);
	setup.tuning.lineage_epochs = 4 * MOST_SEEDS;
	world = world_start(&setup, rng);
	for (unsigned epochs = 2; epochs < MLS_BLOCK_SIZE / ENTRY_SIZE - 1; epochs++) {
		world_close(world);
		world_open(world);
	}
	switch_under_crashes(world);
	switch_under_crashes(world);
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

static void
require_rekey_refused(struct world *world, const char *words)
{
	int status = rekey(world, false);

	SIM_REQUIRE(status == -EHOSTUNREACH && strstr(world->v.error.message, words),
		    "a rekey with no anchor to reach gives %d: %s", status, world->v.error.message);
}

void
scenario_rekey_anchor(struct sim_rng *rng)
{
	struct setup setup = setup_random(rng);
	struct world *world, *second;
	struct snapshot snapshot;

	setup.anchored = true;
	setup.tuning.lineage_epochs = SHORT_LINEAGE;
	world = world_start(&setup, rng);
	advance(world, 2);

	/* However often a rekey is tried in an outage, the anchored commit stays in the lineage. */
	world->conduct = CONDUCT_FAILING;
	world->anchor.fault = SIM_ANCHOR_DOWN;
	world->anchor.times = SIM_FOREVER;
	require_rekey_refused(world, "was replaced");
	for (unsigned i = 0; i < 3 * SHORT_LINEAGE; i++) {
		require_rekey_refused(world, "was not replaced");
	}
	recovery_try(world, SIM_TEAR);

	/* A swap from before a rekey that lands after it is no takeover. */
	for (unsigned round = 0; round < 6; round++) {
		int status;

		world->anchor.fault = sim_below(rng, SIM_ANCHOR_FAULTS);
		world->anchor.times = sim_below(rng, 3);
		world->model->failures_expected = true;
		status = rekey(world, true);
		SIM_REQUIRE(status == 0 || status == -EHOSTUNREACH, "rekey: %d, %s", status,
			    world->v.error.message);
	}
	world->anchor.times = 0;
	world->conduct = CONDUCT_HONEST;
	advance(world, 1);

	/* One that was superseded learns it from its rekey. */
	snapshot = world_snapshot(world, SIM_LOSE_NONE);
	second = world_spawn(world, &snapshot);
	second->v.params.anchor = &world->anchor.base;
	world_open(second);
	world->conduct = CONDUCT_FAILING;
	SIM_REQUIRE(rekey(world, false) == -EROFS && strstr(world->v.error.message, "fenced"),
		    "a superseded instance rekeys: %s", world->v.error.message);
	snapshot_free(&snapshot);
	world_destroy(second);
	world_destroy(world);
}
