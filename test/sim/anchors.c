/* SPDX-License-Identifier: BSD-3-Clause */

/* Irreversibility: anchors and receipts against old images, copies and an anchor that fails. */

#include "sim/recovery.h"
#include "sim/scenarios.h"
#include "sim/view.h"
#include "sim/workload.h"

#define LINEAGE_EPOCHS 4u

static struct world *
start(struct sim_rng *rng, bool anchored)
{
	struct setup setup = setup_random(rng);

	setup.anchored = anchored;
	setup.tuning.lineage_epochs = LINEAGE_EPOCHS;
	return world_start(&setup, rng);
}

/* Makes a commit that has new data. */
static void
advance(struct world *world)
{
	workload_churn(world, 40);
	world_flush(world);
	workload_request(world, MLS_IO_WRITE, 0, 1);
	world_flush(world);
}

/* An open copy that can go its own way. It has a copy of the anchor. */
static struct world *
fork_of(struct world *world)
{
	struct snapshot snapshot = world_snapshot(world, SIM_LOSE_NONE);
	struct world *fork = world_spawn(world, &snapshot);

	snapshot_free(&snapshot);
	world_detach(fork);
	return fork;
}

/* Opens `image` against the world's anchor as it is now, or against a receipt. */
static void
require_stale(struct world *world, const struct snapshot *image, const char *receipt,
	      const char *word)
{
	struct snapshot mixed = {image->image, image->blocks, world->anchor};
	struct world *copy = world_spawn(world, &mixed);

	copy->v.params.receipt = receipt;
	for (unsigned read_only = 0; read_only < 2; read_only++) {
		g_tally.tamper_cases++;
		copy->v.params.read_only = read_only;
		world_expect_refusal(copy, -ESTALE, word);
		SIM_REQUIRE(copy->anchor.swaps == 0, "a refused open changed the anchor");
	}
	world_destroy(copy);
}

/* Takes the world through two commits, and a fork of it through more. Returns the two images. */
static void
diverge(struct world *world, struct snapshot *old, struct snapshot *forked)
{
	struct world *fork;

	advance(world);
	*old = world_snapshot(world, SIM_LOSE_NONE);
	fork = fork_of(world);
	advance(world);
	if (sim_one_in(&world->rng, 2)) {
		recovery_crash(world, SIM_TEAR);
		advance(world);
	}
	world_open(fork);
	view_resume(fork);
	do {
		advance(fork);
	} while (sim_volume_stats(&fork->v).commit_sync_id <=
		 sim_volume_stats(&world->v).commit_sync_id);
	*forked = world_snapshot(fork, SIM_LOSE_NONE);
	world_destroy(fork);
}

void
scenario_rollback(struct sim_rng *rng)
{
	struct world *world = start(rng, true), *other = world_start(&world->setup, rng), *copy;
	struct snapshot old, forked, now, blank = {.blocks = world->setup.blocks};

	diverge(world, &old, &forked);
	require_stale(world, &old, NULL, "rollback");
	require_stale(world, &forked, NULL, "fork");
	now = world_snapshot(world, SIM_LOSE_ALL);
	require_stale(other, &now, NULL, "anchor");

	copy = world_spawn(world, &now);
	copy->v.params.anchor = NULL;
	world_expect_refusal(copy, -ESTALE, "anchor");
	copy->v.params.anchor = &copy->anchor.base;
	memset(copy->anchor.record, 0, MLS_ANCHOR_RECORD_SIZE);
	world_expect_refusal(copy, -ESTALE, "anchor");

	blank.anchor = world->anchor;
	world_restore(copy, &blank);
	copy->v.params.format = MLS_FORMAT_IF_BLANK;
	world_expect_refusal(copy, -ESTALE, "anchor");

	/* A backup restored on purpose becomes the volume, and what it replaced is refused. */
	old.anchor = world->anchor;
	world_restore(copy, &old);
	copy->v.params.format = MLS_FORMAT_NEVER;
	copy->v.params.accept_rollback = true;
	world_open(copy);
	world_close(copy);
	require_stale(copy, &now, NULL, "");
	copy->v.params.accept_rollback = false;
	world_open(copy);
	world_destroy(copy);

	/* The anchored commit outlasts the lineage. */
	for (unsigned i = 0; i < 3 * LINEAGE_EPOCHS; i++) {
		recovery_crash(world, SIM_TEAR);
	}
	snapshot_free(&old);
	snapshot_free(&forked);
	snapshot_free(&now);
	world_destroy(other);
	world_destroy(world);
}

void
scenario_fencing(struct sim_rng *rng)
{
	struct world *first = start(rng, true), *second;
	struct mls_stats stats;
	struct snapshot image;

	advance(first);
	second = fork_of(first);
	second->v.params.anchor = &first->anchor.base;

	/* A read-only open only looks. */
	second->v.params.read_only = true;
	world_open(second);
	view_resume(second);
	world_close(second);
	advance(first);
	world_destroy(second);

	second = fork_of(first);
	second->v.params.anchor = &first->anchor.base;
	world_open(second);
	view_resume(second);
	if (sim_one_in(rng, 2)) {
		advance(second);
	}
	first->conduct = CONDUCT_FAILING;
	SIM_REQUIRE(workload_request(first, MLS_IO_WRITE, 1, 1) != 0 || world_flush(first) != 0,
		    "both instances can flush");
	stats = sim_volume_stats(&first->v);
	SIM_REQUIRE(stats.state == MLS_STATE_FENCED && strstr(stats.last_error.message, "anchor"),
		    "the earlier instance is %s: %s", mls_state_name(stats.state),
		    stats.last_error.message);
	SIM_REQUIRE(workload_request(first, MLS_IO_WRITE, 1, 1) == -EROFS,
		    "a fenced volume writes");
	world_close(first);

	advance(second);
	image = world_snapshot(first, SIM_LOSE_NONE);
	require_stale(first, &image, NULL, "");
	snapshot_free(&image);
	recovery_reopen(second);
	world_destroy(second);
	world_destroy(first);
}

static void
expect_receipt(struct world *world, const char *receipt, int status, const char *word)
{
	mls_volume_check_receipt(world->v.volume, receipt, sim_volume_call(&world->v));
	world_expect(world, status, "checking a receipt");
	SIM_REQUIRE(status == 0 || strstr(world->v.error.message, word) != NULL,
		    "a receipt should be refused with \"%s\": %s", word, world->v.error.message);
}

void
scenario_receipts(struct sim_rng *rng)
{
	char early[MLS_RECEIPT_SIZE], late[MLS_RECEIPT_SIZE];
	struct world *world = start(rng, false);
	struct snapshot old, forked;
	struct mls_key key = sim_key(0);

	advance(world);
	mls_volume_get_receipt(world->v.volume, early);
	diverge(world, &old, &forked);
	mls_volume_get_receipt(world->v.volume, late);
	require_stale(world, &old, late, "rollback");
	require_stale(world, &forked, late, "fork");
	expect_receipt(world, early, 0, "");
	expect_receipt(world, "no receipt", -EINVAL, "receipt");

	mls_volume_rekey(world->v.volume, &key, 1, 0, sim_volume_call(&world->v));
	world_expect(world, 0, "a rekey");
	world_settle(world);
	world->v.params.receipt = late;
	for (unsigned i = 1; i < LINEAGE_EPOCHS; i++) {
		recovery_crash(world, SIM_TEAR);
		advance(world);
		expect_receipt(world, late, 0, "");
	}

	/* The lineage is bounded, so in the end a receipt is too old to tell. */
	world->v.params.receipt = NULL;
	for (unsigned opens = 0; sim_volume_wait(&world->v) == 0; opens++) {
		SIM_REQUIRE(opens < 1000, "the lineage grows without bound");
		world_close(world);
		world_open(world);
		mls_volume_check_receipt(world->v.volume, early, sim_volume_call(&world->v));
	}
	expect_receipt(world, early, -ESTALE, "expired");
	snapshot_free(&old);
	snapshot_free(&forked);
	world_destroy(world);
}

static void
break_anchor(struct world *world, uint64_t skip)
{
	struct sim_rng *rng = &world->rng;

	world->anchor.fault = sim_below(rng, SIM_ANCHOR_FAULTS);
	world->anchor.skip = sim_below(rng, skip);
	world->anchor.times = sim_one_in(rng, 4) ? SIM_FOREVER : sim_between(rng, 1, 4);
	world->conduct = CONDUCT_FAILING;
}

/* An open may be refused while the anchor fails, and the next one must not be. */
static void
open_with_broken_anchor(struct world *world)
{
	struct snapshot snapshot = world_snapshot(world, SIM_TEAR);
	struct world *copy = world_spawn(world, &snapshot);
	int status;

	break_anchor(copy, 3);
	status = world_try_open(copy);
	SIM_REQUIRE(status == 0 || (status == -EHOSTUNREACH &&
				    strstr(copy->v.error.message, "anchor") != NULL),
		    "an anchor that fails gives %d: %s", status, copy->v.error.message);
	recovery_try(copy, SIM_TEAR);
	snapshot_free(&snapshot);
	world_destroy(copy);
}

void
scenario_anchor_faults(struct sim_rng *rng)
{
	struct mix mix = {.requests = 20, .depth = 4, .reads = 1, .writes = 3, .flushes = 2};
	struct world *world = start(rng, true);

	for (unsigned episode = 0; episode < 8; episode++) {
		struct snapshot before = world_snapshot(world, SIM_LOSE_NONE);

		world->at_crash_point = recovery_at_every_point;
		world->model->failures_expected = true;
		break_anchor(world, 4);
		workload_run(world, mix);
		open_with_broken_anchor(world);

		/* A flush that is acknowledged is in the anchor, fault or no fault. */
		if (workload_request(world, MLS_IO_WRITE, 0, 1) == 0 && world_flush(world) == 0) {
			require_stale(world, &before, NULL, "rollback");
		}
		world->anchor.times = 0;
		world->conduct = CONDUCT_HONEST;
		workload_request(world, MLS_IO_WRITE, 0, 1);
		world_flush(world);
		require_stale(world, &before, NULL, "rollback");
		snapshot_free(&before);
	}
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

void
scenario_anchor_interval(struct sim_rng *rng)
{
	const uint64_t interval_ms = sim_between(rng, 200, 2000);
	struct world *world = start(rng, true);
	uint64_t began, swaps;

	world->v.params.anchor_interval_ms = interval_ms;
	recovery_reopen(world);
	world->at_crash_point = recovery_at_random_points;
	began = world->v.executor.now;
	swaps = world->anchor.swaps;
	for (unsigned round = 0; round < 6; round++) {
		struct snapshot before = world_snapshot(world, SIM_LOSE_NONE);

		for (unsigned i = 0; i < 8; i++) {
			workload_request(world, MLS_IO_WRITE, i, 1);
			world_flush(world);
		}
		/* The update itself takes a little time. */
		sim_run_for(&world->v.executor, (interval_ms + 20) * SIM_MS);
		require_stale(world, &before, NULL, "rollback");
		snapshot_free(&before);
	}
	SIM_REQUIRE(world->anchor.swaps - swaps <=
			    (world->v.executor.now - began) / (interval_ms * SIM_MS) + 1,
		    "the anchor is updated more often than its interval allows");
	recovery_crash(world, SIM_TEAR);
	world_destroy(world);
}

/* The open that crashed is tried again, with the same parameters. */
static void
at_move_point(struct world *world)
{
	const struct sim_anchor *old = world->crash_arg;

	for (enum sim_loss loss = 0; loss < SIM_LOSSES; loss++) {
		struct snapshot snapshot = world_snapshot(world, loss);
		struct world *copy = world_spawn(world, &snapshot);
		struct sim_anchor previous;
		struct view view;

		sim_anchor_init(&previous);
		if (old != NULL) {
			memcpy(previous.record, old->record, MLS_ANCHOR_RECORD_SIZE);
			copy->v.params.previous_anchor = &previous.base;
		}
		g_tally.crash_cases++;
		world_open(copy);
		view = view_some(copy);
		view_require_flushed(copy, &view);
		view_free(&view);
		snapshot_free(&snapshot);
		world_destroy(copy);
	}
}

static void
open_on_new_anchor(struct world *world, struct sim_anchor *old)
{
	struct snapshot before;

	world_close(world);
	before = world_snapshot(world, SIM_LOSE_NONE);
	if (old != NULL) {
		*old = world->anchor;
		world->v.params.previous_anchor = &old->base;
	}
	memset(world->anchor.record, 0, MLS_ANCHOR_RECORD_SIZE);
	world->setup.anchored = true;
	world->v.params.anchor = &world->anchor.base;
	world->at_crash_point = at_move_point;
	world->crash_arg = old;
	world_open(world);
	world->at_crash_point = NULL;
	view_resume(world);
	advance(world);
	require_stale(world, &before, NULL, "");
	if (old != NULL) {
		/* The retired anchor vouches for nothing, not even what it last held. */
		struct world *copy;

		before.anchor = *old;
		copy = world_spawn(world, &before);
		world_expect_refusal(copy, -ESTALE, "anchor");
		world_destroy(copy);
	}
	snapshot_free(&before);
	world->v.params.previous_anchor = NULL;
	recovery_reopen(world);
}

/* A closed copy of the image, set to move from a copy of the world's anchor to an empty one. */
static struct world *
spawn_mover(struct world *world, const struct snapshot *image, struct sim_anchor *old)
{
	struct world *mover = world_spawn(world, image);

	sim_anchor_init(old);
	memcpy(old->record, world->anchor.record, MLS_ANCHOR_RECORD_SIZE);
	sim_anchor_init(&mover->anchor);
	mover->v.params.anchor = &mover->anchor.base;
	mover->v.params.previous_anchor = &old->base;
	g_tally.tamper_cases++;
	return mover;
}

/* `plain` is from before the volume had an anchor. */
static void
try_anchor_that_seems_empty(struct world *world, const struct snapshot *plain)
{
	struct snapshot blank = {.blocks = plain->blocks};
	struct sim_anchor old;
	struct world *copy = spawn_mover(world, plain, &old);

	old.seems_empty = true;
	world_expect_refusal(copy, -ESTALE, "empty");
	world_restore(copy, &blank);
	copy->v.params.format = MLS_FORMAT_IF_BLANK;
	world_expect_refusal(copy, -ESTALE, "previous_anchor");

	world_restore(copy, plain);
	copy->v.params.format = MLS_FORMAT_NEVER;
	copy->v.params.previous_anchor = NULL;
	copy->v.params.anchor = &old.base;
	world_expect_refusal(copy, -ESTALE, "anchor");
	copy->v.params.read_only = true;
	world_expect_refusal(copy, -ESTALE, "empty");
	SIM_REQUIRE(old.swaps == 0, "a refused open changed the anchor");
	world_destroy(copy);
}

static bool
opens_with(struct world *world, const struct snapshot *image, const struct sim_anchor *anchor)
{
	struct world *copy = world_spawn(world, image);
	int status;

	sim_anchor_init(&copy->anchor);
	memcpy(copy->anchor.record, anchor->record, MLS_ANCHOR_RECORD_SIZE);
	status = world_try_open(copy);
	world_destroy(copy);
	return status == 0;
}

/* One of the two anchors goes away after `calls`. Returns whether that refused the move. */
static bool
try_failing_move(struct world *world, const struct snapshot *image, bool old_fails, unsigned calls)
{
	struct sim_anchor old;
	struct world *mover = spawn_mover(world, image, &old);
	struct sim_anchor *failing = old_fails ? &old : &mover->anchor;
	bool refused;

	failing->skip = calls;
	failing->times = SIM_FOREVER;
	mover->conduct = CONDUCT_FAILING;
	refused = world_try_open(mover) != 0;
	failing->times = 0;
	if (refused) {
		SIM_REQUIRE(!opens_with(world, image, &mover->anchor),
			    "a refused move left the new anchor filled");
		SIM_REQUIRE(calls > 1 || (mover->anchor.swaps == 0 &&
					  memcmp(old.record, world->anchor.record,
						 MLS_ANCHOR_RECORD_SIZE) == 0),
			    "an anchor that takes no write did not stop the move at once");
		world_open(mover);
	}
	SIM_REQUIRE(!opens_with(world, image, &old), "a move left the old anchor live");
	world_destroy(mover);
	return refused;
}

struct rival {
	struct sim_anchor *anchor;
	const uint8_t *record;
};

static void
advance_rival(void *arg)
{
	struct rival *rival = arg;

	memcpy(rival->anchor->record, rival->record, MLS_ANCHOR_RECORD_SIZE);
}

/* The volume is still running, and flushes just after a copy of it has begun to move. */
static void
try_overtaken_move(struct world *world, const struct snapshot *image)
{
	struct sim_anchor old;
	struct rival rival = {&old, world->anchor.record};
	struct world *mover = spawn_mover(world, image, &old);
	struct world *other = world_create(&world->setup, &world->rng);

	advance(world);
	mover->anchor.on_swap = advance_rival;
	mover->anchor.hook_arg = &rival;
	SIM_REQUIRE(world_try_open(mover) == -ESTALE && strstr(mover->v.error.message, "rollback"),
		    "an overtaken move should be a rollback: %s", mover->v.error.message);
	SIM_REQUIRE(!opens_with(world, image, &mover->anchor),
		    "a refused move left the new anchor filled");

	/* It is as good as empty for another volume. */
	memcpy(other->anchor.record, mover->anchor.record, MLS_ANCHOR_RECORD_SIZE);
	other->v.params.format = MLS_FORMAT_IF_BLANK;
	world_open(other);
	world_destroy(other);
	world_destroy(mover);
}

static void
try_move_to_itself(struct world *world, const struct snapshot *image)
{
	struct sim_anchor old;
	struct world *mover = spawn_mover(world, image, &old);

	mover->v.params.anchor = &old.base;
	SIM_REQUIRE(world_try_open(mover) == -EINVAL &&
			    memcmp(old.record, world->anchor.record, MLS_ANCHOR_RECORD_SIZE) == 0,
		    "a move to the same anchor must be refused, and leave it as it was");
	world_destroy(mover);
}

void
scenario_anchor_moves(struct sim_rng *rng)
{
	struct world *world = start(rng, false);
	struct snapshot plain, image;
	struct sim_anchor old;

	advance(world);
	plain = world_snapshot(world, SIM_LOSE_NONE);
	open_on_new_anchor(world, NULL);
	try_anchor_that_seems_empty(world, &plain);

	image = world_snapshot(world, SIM_LOSE_NONE);
	for (unsigned old_fails = 0; old_fails < 2; old_fails++) {
		unsigned calls = 0;

		while (try_failing_move(world, &image, old_fails, calls)) {
			calls++;
		}
	}
	try_move_to_itself(world, &image);
	try_overtaken_move(world, &image);
	open_on_new_anchor(world, &old);
	snapshot_free(&plain);
	snapshot_free(&image);
	world_destroy(world);
}
