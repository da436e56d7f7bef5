/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keeper drives the index, and frees the blocks that it reports. A dead block is found for
 * nothing when compaction drops its record; looking it up is kept for when space is short.
 */

#include "l3_block/bvt.h"
#include "l3_block/commit.h"
#include "l3_block/services.h"

#define TOKENS_PER_PAUSE 1024u
#define SETTLE_BATCH 2048u
/* A step that fails has changed nothing, so it is tried again before the volume gives up. */
#define TRIES 4u
#define RETRY_DELAY_NS (20 * MLS_MS)
/* Chunks that no commit holds are with scans, which end soon. */
#define ROOM_TRIES 1000u

int
mls_keeper_prepare(void *arg, const uint64_t *tokens, size_t count)
{
	struct mls_blocks *blocks = arg;

	for (size_t i = 0; i < count; i++) {
		mls_hba hba = mls_token_hba(tokens[i]);
		int rc;

		if (mls_segment_of(&blocks->space.segments, hba).number == MLS_NO_SEGMENT) {
			continue;
		}
		if (!mls_space_page(&blocks->space, hba.block)) {
			rc = mls_bvt_load(&blocks->space, hba);
			if (rc != 0) {
				return rc;
			}
		}
		mls_space_prefetch(&blocks->space, hba);
	}
	mls_grace_wait(&blocks->reads);
	return 0;
}

static int
free_block(struct mls_blocks *blocks, uint64_t token)
{
	uint32_t key_id = mls_token_key_id(token);
	mls_hba hba = mls_token_hba(token);
	int rc;

	if (mls_segment_of(&blocks->space.segments, hba).number == MLS_NO_SEGMENT ||
	    key_id >= blocks->keys.id_end) {
		return -EUCLEAN;
	}
	rc = mls_space_set(&blocks->space, hba, false);
	if (rc == -ENOMEM) {
		return rc;
	}
	/* A crash in mid-rebuild leaves tables that are known to be wrong. */
	if (rc != 0 || blocks->keys.blocks[key_id] == 0) {
		return mls_keeper_rebuilding(blocks) ? 0 : -EUCLEAN;
	}
	if (--blocks->keys.blocks[key_id] == 0 && !mls_keeper_rebuilding(blocks)) {
		mls_keys_drop_if_idle(&blocks->keys, key_id);
	}
	return 0;
}

int
mls_keeper_report(void *arg, const uint64_t *tokens, size_t count)
{
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = free_block(arg, tokens[i]);
		if ((i + 1) % TOKENS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
	return rc;
}

int
mls_keeper_freeze(void *arg, struct mls_run *words, struct mls_encoder *note)
{
	struct mls_blocks *blocks = arg;

	if (note) {
		mls_keys_encode_note(&blocks->keys, note);
	}
	return mls_bvt_take_changes(&blocks->space, words);
}

void
mls_keeper_damaged(void *arg)
{
	struct mls_blocks *blocks = arg;

	blocks->keeper.damage_seen++;
	blocks->keeper.rebuild_log->meta[0] = 1;
	mls_store_meta_changed(blocks->keeper.rebuild_log);
	mls_event_signal(&blocks->keeper.wanted);
	mls_blocks_warn(
		blocks,
		"a block of the index is damaged; the tables of free space are to be rebuilt");
}

int
mls_keeper_make_room(void *arg, unsigned tries)
{
	struct mls_blocks *blocks = arg;

	if (!mls_blocks_writable(blocks)) {
		return -EROFS;
	}
	if (tries >= ROOM_TRIES) {
		return -ENOSPC;
	}
	if (blocks->commit.running) {
		mls_event_wait(&blocks->progress);
	} else if (!blocks->store->deleted || mls_commit_now(blocks) == -EBUSY) {
		mls_fiber_sleep(RETRY_DELAY_NS);
	}
	return 0;
}

static bool
index_fits_in_cache(const struct mls_blocks *blocks)
{
	const struct mls_version *version = blocks->index.trees[MLS_FAMILY_MAIN].version;
	uint64_t records = 0;

	for (unsigned i = 0; i < version->level_count; i++) {
		records += version->levels[i].records;
	}
	return records * MLS_RECORD_SIZE <= mls_bytes(blocks->index.cache.capacity);
}

static bool
space_is_critical(const struct mls_blocks *blocks)
{
	const struct mls_segments *segments = &blocks->space.segments;
	uint64_t spare = mls_blocks_spare(blocks);

	return blocks->order.starved ||
	       segments->total_blocks - segments->valid_blocks < spare / 8 ||
	       (mls_blocks_atomic(blocks) && mls_index_unsettled(&blocks->index) > spare / 4);
}

/* When writes go into gaps, each dead block that is found makes their runs longer. */
static bool
space_is_short(const struct mls_blocks *blocks)
{
	const struct mls_segments *segments = &blocks->space.segments;
	const struct mls_memtable *memtable = blocks->index.active;
	uint64_t room = segments->total_blocks - segments->valid_blocks;

	if (memtable->count - memtable->settled < mls_min(SETTLE_BATCH, room / 16 + 1)) {
		return false;
	}
	return mls_index_unsettled(&blocks->index) > room / 2 ||
	       (segments->free_count == 0 && index_fits_in_cache(blocks));
}

bool
mls_keeper_is_needed(const struct mls_blocks *blocks)
{
	return mls_index_wants_checkpoint(&blocks->index) || space_is_short(blocks) ||
	       space_is_critical(blocks);
}

static int
step(struct mls_blocks *blocks)
{
	uint64_t checkpoints = blocks->index.checkpoints;
	int rc = mls_index_step(&blocks->index, &blocks->keeper.goal);

	if (blocks->index.checkpoints != checkpoints) {
		mls_bvt_evict(&blocks->space);
	}
	return rc;
}

int
mls_keeper_drain(struct mls_blocks *blocks)
{
	int rc;

	do {
		rc = blocks->stopping || !mls_blocks_writable(blocks) ? -ECANCELED : step(blocks);
	} while (rc > 0);
	return rc;
}

/* Returns 1 after some work, 0 if there is none, or an errno. */
static int
work(struct mls_blocks *blocks, bool quiet)
{
	struct mls_keeper *keeper = &blocks->keeper;
	bool critical = space_is_critical(blocks);
	int rc = 0;

	if (mls_keeper_rebuilding(blocks)) {
		rc = mls_rebuild_tables(blocks);
		return rc != 0 ? rc : 1;
	}
	if (critical || mls_keeper_is_settling(blocks) || space_is_short(blocks) ||
	    (quiet && index_fits_in_cache(blocks))) {
		rc = mls_index_settle(&blocks->index);
	}
	if (rc == 0) {
		keeper->goal.sink_unsettled = critical || keeper->reclaim;
		rc = step(blocks);
	}
	return rc;
}

int
mls_keeper_await(struct mls_blocks *blocks)
{
	uint64_t ticket = ++blocks->keeper.asked;

	mls_event_signal(&blocks->keeper.wanted);
	while (blocks->keeper.answered < ticket && mls_blocks_working(blocks)) {
		mls_event_wait(&blocks->progress);
	}
	return blocks->keeper.answered >= ticket ? 0 : -EROFS;
}

void
mls_keeper_settle(struct mls_blocks *blocks)
{
	blocks->keeper.settle_until = blocks->index.puts;
	mls_event_signal(&blocks->keeper.wanted);
}

bool
mls_keeper_is_settling(const struct mls_blocks *blocks)
{
	const struct mls_memtable *memtable = blocks->index.active;

	return blocks->index.puts <
	       blocks->keeper.settle_until + (memtable->count - memtable->settled);
}

int
mls_keeper_reclaim(struct mls_blocks *blocks)
{
	mls_keeper_settle(blocks);
	blocks->keeper.reclaim = true;
	return mls_keeper_await(blocks);
}

void
mls_keeper_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_keeper *keeper = &blocks->keeper;
	unsigned failures = 0;

	while (!blocks->stopping && mls_blocks_writable(blocks)) {
		uint64_t quiet_ns = blocks->order.last_change_ns + MLS_QUIET_NS;
		bool quiet = mls_fiber_now() >= quiet_ns;
		uint64_t asked = keeper->asked;
		uint64_t damage_seen = keeper->damage_seen;
		int rc;

		mls_mutex_lock(&blocks->keeping);
		rc = work(blocks, quiet);
		mls_mutex_unlock(&blocks->keeping);

		failures = rc < 0 ? failures + 1 : 0;
		if (rc > 0) {
			mls_commit_soon(blocks);
			mls_blocks_progress(blocks);
			mls_fiber_pause();
		} else if (failures >= TRIES) {
			mls_blocks_fail(blocks, rc, "compaction of the index");
		} else if (rc < 0 && !blocks->stopping) {
			mls_fiber_sleep(RETRY_DELAY_NS << failures);
		} else if (rc == 0 && asked == keeper->asked &&
			   damage_seen == keeper->damage_seen) {
			if (keeper->answered != asked || keeper->reclaim) {
				keeper->answered = asked;
				keeper->reclaim = false;
				mls_blocks_progress(blocks);
			}
			if (!blocks->stopping && mls_blocks_writable(blocks)) {
				mls_event_wait_until(&keeper->wanted,
						     quiet ? MLS_FOREVER : quiet_ns);
			}
		}
	}
}
