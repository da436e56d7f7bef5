/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A write is indexed only when the base has completed it. So whatever the index holds at a cut is
 * on the base, and the commit has only to flush it.
 */

#include "l3_block/commit/commit.h"

#include "l3_block/services.h"

#define COMMIT_DELAY_NS MLS_SECOND
/* While hosts flush often, their commits free the space, and none is added. */
#define SPACE_COMMIT_GAP_NS (10 * MLS_MS)
#define MOST_HELD_PAGES 1024u

void
mls_commit_flush(struct mls_blocks *blocks, struct mls_item *flush)
{
	struct mls_commit *commit = &blocks->commit;
	struct mls_task_list done = {0};

	blocks->counters.flushes++;
	if (!mls_blocks_writable(blocks)) {
		mls_item_end(flush, -EROFS);
	} else if (commit->unflushed) {
		mls_task_list_push(&commit->waiting, &flush->task);
		mls_event_signal(&commit->wanted);
	} else if (commit->flushing) {
		mls_task_list_push(&commit->covered, &flush->task);
	} else {
		mls_task_list_push(&done, &flush->task);
		blocks->params.flushed(blocks->params.arg, &done);
	}
}

static void
commit_by(struct mls_commit *commit, uint64_t due_ns)
{
	if (commit->due_ns == 0 || due_ns < commit->due_ns) {
		commit->due_ns = due_ns;
		mls_event_signal(&commit->wanted);
	}
}

void
mls_commit_hurry(struct mls_blocks *blocks)
{
	commit_by(&blocks->commit, 1);
}

void
mls_commit_soon(struct mls_blocks *blocks)
{
	struct mls_commit *commit = &blocks->commit;
	uint64_t room = mls_segments_room(&blocks->space.segments);
	uint64_t stale = mls_space_stale(&blocks->space);

	if (stale > room) {
		mls_commit_hurry(blocks);
	} else if (stale > room / 4 || blocks->space.extra_maps > MOST_HELD_PAGES) {
		commit_by(commit, commit->last_ns + SPACE_COMMIT_GAP_NS);
	} else if (commit->due_ns == 0) {
		commit_by(commit, mls_thread_now(blocks->params.writer) + COMMIT_DELAY_NS);
	}
}

int
mls_commit_cut(struct mls_blocks *blocks)
{
	struct mls_commit *commit = &blocks->commit;
	int rc = mls_blocks_writable(blocks) ? mls_index_sync(&blocks->index) : -EROFS;

	commit->running = true;
	if (rc != 0) {
		return mls_blocks_fail(blocks, rc, "writing the WAL");
	}
	mls_encoder_reset(&commit->bytes);
	mls_store_encode_edit(blocks->store, &commit->bytes);
	commit->snapshot = !mls_journal_takes_edit(blocks->params.journal, commit->bytes.len);
	if (commit->snapshot) {
		mls_encoder_reset(&commit->bytes);
		mls_store_encode_snapshot(blocks->store, &commit->bytes);
	}
	if (commit->bytes.failed) {
		return mls_blocks_fail(blocks, -ENOMEM, "a commit");
	}
	mls_store_cut(blocks->store);
	mls_space_cut(&blocks->space);
	mls_task_list_join(&commit->covered, &commit->waiting);
	commit->flushing = commit->unflushed;
	commit->unflushed = false;
	commit->due_ns = 0;
	commit->moved = 0;
	mls_event_signal(&blocks->order.to_apply);
	return 0;
}

int
mls_commit_write(struct mls_blocks *blocks)
{
	struct mls_commit *commit = &blocks->commit;
	int rc = mls_journal_commit(blocks->params.journal, commit->snapshot, &commit->stamp,
				    commit->bytes.data, commit->bytes.len);

	mls_encoder_reset(&commit->bytes);
	return rc != 0 ? mls_blocks_fail(blocks, rc, "a commit") : 0;
}

int
mls_commit_end(struct mls_blocks *blocks, int status)
{
	struct mls_commit *commit = &blocks->commit;

	commit->flushing = false;
	if (status == 0) {
		blocks->counters.commits++;
		blocks->counters.snapshots += commit->snapshot;
		if (commit->covered.head) {
			blocks->params.flushed(blocks->params.arg, &commit->covered);
		}
		/* Only now may anything that the commit before needed be written over. */
		mls_store_durable(blocks->store);
		mls_space_durable(&blocks->space);
	} else {
		mls_items_end(&commit->covered, -EIO);
	}
	commit->running = false;
	commit->last_ns = mls_fiber_now();
	mls_blocks_progress(blocks);
	return status;
}

static bool
may_cut(const struct mls_blocks *blocks)
{
	return mls_commit_is_free(blocks) ||
	       (blocks->commit.waiting.head && !blocks->order.between_flushes);
}

int
mls_commit_now(struct mls_blocks *blocks)
{
	bool cut;
	int rc = -EBUSY;

	mls_mutex_lock(&blocks->commit.lock);
	mls_mutex_lock(&blocks->lock);
	cut = may_cut(blocks);
	if (cut) {
		rc = mls_commit_cut(blocks);
	}
	mls_mutex_unlock(&blocks->lock);
	if (cut) {
		rc = mls_commit_end(blocks, rc != 0 ? rc : mls_commit_write(blocks));
	}
	mls_mutex_unlock(&blocks->commit.lock);
	return rc;
}

int
mls_commit_snapshot(struct mls_blocks *blocks)
{
	uint64_t snapshots;

	mls_mutex_lock(&blocks->commit.lock);
	mls_journal_want_snapshot(blocks->params.journal);
	snapshots = blocks->counters.snapshots;
	mls_mutex_unlock(&blocks->commit.lock);
	while (blocks->counters.snapshots == snapshots && mls_blocks_working(blocks)) {
		if (mls_commit_now(blocks) == -EBUSY && blocks->counters.snapshots == snapshots &&
		    mls_blocks_working(blocks)) {
			mls_event_wait(&blocks->progress);
		}
	}
	return blocks->counters.snapshots != snapshots ? 0 : -ECANCELED;
}

void
mls_committer_main(void *arg)
{
	struct mls_blocks *blocks = arg;
	struct mls_commit *commit = &blocks->commit;

	while (!blocks->stopping && mls_blocks_writable(blocks)) {
		uint64_t due_ns = commit->waiting.head ? 1 : commit->due_ns;

		if (due_ns == 0 || !may_cut(blocks)) {
			mls_event_wait(&commit->wanted);
		} else if (mls_fiber_now() < due_ns) {
			mls_event_wait_until(&commit->wanted, due_ns);
		} else if (commit->waiting.head || mls_store_has_changes(blocks->store)) {
			mls_commit_now(blocks);
		} else {
			commit->due_ns = 0;
		}
	}
	mls_items_end(&commit->waiting, -EIO);
}
