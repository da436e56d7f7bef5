/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The maintenance fiber drives the index, and frees the blocks that it reports. A dead block is
 * found for nothing when compaction drops its record; looking it up is kept for when space is
 * short.
 */

#include "l3_block/space/bvt.h"
#include "l3_block/commit/commit.h"
#include "l3_block/services.h"

#define BLOCK_REFS_PER_PAUSE 1024u
#define SETTLE_BATCH 2048u
/* A step that fails has changed nothing, so it is tried again before the volume gives up. */
#define TRIES 4u
#define RETRY_DELAY_NS (20 * MLS_MS)
/* Chunks that no commit holds are with scans, which end soon. */
#define ROOM_TRIES 1000u

int
mls_maintenance_prepare(void *arg, const uint64_t *block_refs, size_t count)
{
	struct mls_blocks *blocks = arg;

	for (size_t i = 0; i < count; i++) {
		mls_hba hba = mls_block_ref_hba(block_refs[i]);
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
free_block(struct mls_blocks *blocks, uint64_t block_ref)
{
	uint32_t key_id = mls_block_ref_key_id(block_ref);
	mls_hba hba = mls_block_ref_hba(block_ref);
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
		return mls_maintenance_rebuilding(blocks) ? 0 : -EUCLEAN;
	}
	if (--blocks->keys.blocks[key_id] == 0 && !mls_maintenance_rebuilding(blocks)) {
		mls_keys_drop_if_idle(&blocks->keys, key_id);
	}
	return 0;
}

int
mls_maintenance_report(void *arg, const uint64_t *block_refs, size_t count)
{
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = free_block(arg, block_refs[i]);
		if ((i + 1) % BLOCK_REFS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
	return rc;
}

int
mls_maintenance_freeze(void *arg, struct mls_run *words, struct mls_encoder *note)
{
	struct mls_blocks *blocks = arg;

	if (note) {
		mls_keys_encode_note(&blocks->keys, note);
	}
	return mls_bvt_take_changes(&blocks->space, words);
}

void
mls_maintenance_damaged(void *arg)
{
	struct mls_blocks *blocks = arg;

	blocks->maintenance.damage_seen++;
	blocks->maintenance.rebuild_log->meta[0] = 1;
	mls_store_meta_changed(blocks->maintenance.rebuild_log);
	mls_event_signal(&blocks->maintenance.wanted);
	mls_blocks_warn(
		blocks,
		"a block of the index is damaged; the tables of free space are to be rebuilt");
}

int
mls_maintenance_make_room(void *arg, unsigned tries)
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
mls_maintenance_is_needed(const struct mls_blocks *blocks)
{
	return mls_index_wants_checkpoint(&blocks->index) || space_is_short(blocks) ||
	       space_is_critical(blocks);
}

static int
step(struct mls_blocks *blocks)
{
	uint64_t checkpoints = blocks->index.checkpoints;
	int rc = mls_index_step(&blocks->index, &blocks->maintenance.goal);

	if (blocks->index.checkpoints != checkpoints) {
		mls_bvt_evict(&blocks->space);
	}
	return rc;
}

int
mls_maintenance_drain(struct mls_blocks *blocks)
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
	struct mls_maintenance *maintenance = &blocks->maintenance;
	bool critical = space_is_critical(blocks);
	int rc = 0;

	if (mls_maintenance_rebuilding(blocks)) {
		rc = mls_rebuild_tables(blocks);
		return rc != 0 ? rc : 1;
	}
	if (critical || mls_is_finding_dead_blocks(blocks) || space_is_short(blocks) ||
	    (quiet && index_fits_in_cache(blocks))) {
		rc = mls_index_find_dead(&blocks->index);
	}
	if (rc == 0) {
		maintenance->goal.sink_unsettled = critical || maintenance->reclaim;
		rc = step(blocks);
	}
	return rc;
}

int
mls_maintenance_await(struct mls_blocks *blocks)
{
	uint64_t ticket = ++blocks->maintenance.asked;

	mls_event_signal(&blocks->maintenance.wanted);
	while (blocks->maintenance.answered < ticket && mls_blocks_working(blocks)) {
		mls_event_wait(&blocks->progress);
	}
	return blocks->maintenance.answered >= ticket ? 0 : -EROFS;
}

void
mls_find_dead_blocks(struct mls_blocks *blocks)
{
	blocks->maintenance.settle_until = blocks->index.puts;
	mls_event_signal(&blocks->maintenance.wanted);
}

bool
mls_is_finding_dead_blocks(const struct mls_blocks *blocks)
{
	const struct mls_memtable *memtable = blocks->index.active;

	return blocks->index.puts <
	       blocks->maintenance.settle_until + (memtable->count - memtable->settled);
}

int
mls_maintenance_reclaim(struct mls_blocks *blocks)
{
	mls_find_dead_blocks(blocks);
	blocks->maintenance.reclaim = true;
	return mls_maintenance_await(blocks);
}

void
mls_maintenance_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_maintenance *maintenance = &blocks->maintenance;
	unsigned failures = 0;

	while (!blocks->stopping && mls_blocks_writable(blocks)) {
		uint64_t quiet_ns = blocks->order.last_change_ns + MLS_QUIET_NS;
		bool quiet = mls_fiber_now() >= quiet_ns;
		uint64_t asked = maintenance->asked;
		uint64_t damage_seen = maintenance->damage_seen;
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
		} else if (rc == 0 && asked == maintenance->asked &&
			   damage_seen == maintenance->damage_seen) {
			if (maintenance->answered != asked || maintenance->reclaim) {
				maintenance->answered = asked;
				maintenance->reclaim = false;
				mls_blocks_progress(blocks);
			}
			if (!blocks->stopping && mls_blocks_writable(blocks)) {
				mls_event_wait_until(&maintenance->wanted,
						     quiet ? MLS_FOREVER : quiet_ns);
			}
		}
	}
}
