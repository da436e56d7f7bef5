/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A write is indexed only when the base has completed it. So whatever the index holds at a cut is
 * on the base, and the commit has only to flush it.
 */

#include "l3_block/commit/commit.h"

#define COMMIT_DELAY_NS MLS_SECOND
/* While hosts flush often, their commits free the space, and none is added. */
#define SPACE_COMMIT_GAP_NS (10 * MLS_MS)
#define MOST_HELD_PAGES 1024u

void
mls_commit_flush(struct mls_commit *commit, struct mls_item *flush)
{
	struct mls_task_list done = {0};

	commit->stats.flushes++;
	mls_atomic_note_flush(&commit->atomic);
	mls_event_signal(&commit->wanted);
	if (!mls_is_writable(commit->common)) {
		mls_item_end(flush, -EROFS);
	} else if (commit->unflushed) {
		mls_task_list_push(&commit->waiting, &flush->task);
	} else if (commit->flushing) {
		mls_task_list_push(&commit->covered, &flush->task);
	} else {
		mls_task_list_push(&done, &flush->task);
		commit->flushed(commit->arg, &done);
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
mls_commit_hurry(struct mls_commit *commit)
{
	commit_by(commit, 1);
}

void
mls_commit_soon(struct mls_commit *commit)
{
	uint64_t room = mls_segments_room(&commit->space->segments);
	uint64_t stale = mls_space_stale(commit->space);

	if (stale > room) {
		mls_commit_hurry(commit);
	} else if (stale > room / 4 || commit->space->extra_maps > MOST_HELD_PAGES) {
		commit_by(commit, commit->last_ns + SPACE_COMMIT_GAP_NS);
	} else if (commit->due_ns == 0) {
		commit_by(commit, mls_thread_now(commit->common->writer) + COMMIT_DELAY_NS);
	}
}

static int
take_cut(struct mls_commit *commit)
{
	int rc = mls_is_writable(commit->common) ? mls_index_sync(&commit->common->index) : -EROFS;

	assert(mls_mutex_is_held(&commit->lock) && mls_mutex_is_held(&commit->common->lock));
	commit->running = true;
	if (rc != 0) {
		return mls_fail(commit->common, rc, "writing the WAL");
	}
	mls_encoder_reset(&commit->bytes);
	mls_store_encode_edit(commit->common->store, &commit->bytes);
	commit->snapshot = !mls_journal_takes_edit(commit->journal, commit->bytes.len);
	if (commit->snapshot) {
		mls_encoder_reset(&commit->bytes);
		mls_store_encode_snapshot(commit->common->store, &commit->bytes);
	}
	if (commit->bytes.failed) {
		return mls_fail(commit->common, -ENOMEM, "a commit");
	}
	mls_store_cut(commit->common->store);
	mls_space_cut(commit->space);
	mls_task_list_join(&commit->covered, &commit->waiting);
	commit->flushing = commit->unflushed;
	commit->unflushed = false;
	commit->due_ns = 0;
	mls_atomic_note_cut(&commit->atomic);
	mls_event_signal(commit->cut_taken);
	return 0;
}

static int
write_commit(struct mls_commit *commit)
{
	int rc = mls_journal_commit(commit->journal, commit->snapshot, commit->stamp,
				    commit->bytes.data, commit->bytes.len);

	mls_encoder_reset(&commit->bytes);
	return rc != 0 ? mls_fail(commit->common, rc, "a commit") : 0;
}

static int
end_commit(struct mls_commit *commit, int status)
{
	commit->flushing = false;
	if (status == 0) {
		commit->stats.commits++;
		commit->stats.snapshots += commit->snapshot;
		if (commit->covered.head) {
			commit->flushed(commit->arg, &commit->covered);
		}
		/* Only now may anything that the commit before needed be written over. */
		mls_store_durable(commit->common->store);
		mls_space_durable(commit->space);
	} else {
		mls_items_end(&commit->covered, -EIO);
	}
	commit->running = false;
	commit->last_ns = mls_fiber_now();
	mls_signal_progress(commit->common);
	return status;
}

static bool
may_cut(const struct mls_commit *commit)
{
	return mls_atomic_may_cut(&commit->atomic, commit->unflushed, commit->waiting.head);
}

static int
run_stage(struct mls_commit *commit, const struct mls_commit_stages *stages,
	  int (*stage)(void *arg))
{
	int rc = stage ? stage(stages->arg) : 0;

	return rc != 0 ? mls_fail(commit->common, rc, stages->what) : 0;
}

int
mls_commit_now(struct mls_commit *commit, const struct mls_commit_stages *stages)
{
	struct mls_mutex *state_lock = &commit->common->lock;
	int rc;

	mls_mutex_lock(&commit->lock);
	mls_mutex_lock(state_lock);
	if (stages && mls_commit_is_free(commit)) {
		rc = mls_is_writable(commit->common) ? run_stage(commit, stages, stages->before_cut)
						     : -EROFS;
		rc = rc != 0 ? rc : take_cut(commit);
		rc = rc != 0 ? rc : write_commit(commit);
		rc = end_commit(commit,
				rc != 0 ? rc : run_stage(commit, stages, stages->after_write));
		mls_mutex_unlock(state_lock);
	} else if (!stages && may_cut(commit)) {
		rc = take_cut(commit);
		mls_mutex_unlock(state_lock);
		rc = end_commit(commit, rc != 0 ? rc : write_commit(commit));
	} else {
		rc = -EBUSY;
		mls_mutex_unlock(state_lock);
	}
	mls_mutex_unlock(&commit->lock);
	return rc;
}

int
mls_commit_exclude(struct mls_commit *commit, int (*run)(void *arg), void *arg)
{
	int rc;

	mls_mutex_lock(&commit->lock);
	rc = run(arg);
	mls_mutex_unlock(&commit->lock);
	return rc;
}

int
mls_commit_snapshot(struct mls_commit *commit)
{
	uint64_t snapshots;

	mls_mutex_lock(&commit->lock);
	mls_journal_want_snapshot(commit->journal);
	snapshots = commit->stats.snapshots;
	mls_mutex_unlock(&commit->lock);
	while (commit->stats.snapshots == snapshots && mls_is_working(commit->common)) {
		if (mls_commit_now(commit, NULL) == -EBUSY &&
		    commit->stats.snapshots == snapshots && mls_is_working(commit->common)) {
			mls_await_progress(commit->common);
		}
	}
	return commit->stats.snapshots != snapshots ? 0 : -ECANCELED;
}

void
mls_committer_main(void *arg)
{
	struct mls_commit *commit = arg;

	while (!commit->common->stopping && mls_is_writable(commit->common)) {
		uint64_t due_ns = commit->waiting.head ? 1 : commit->due_ns;

		if (due_ns == 0 || !may_cut(commit)) {
			mls_event_wait(&commit->wanted);
		} else if (mls_fiber_now() < due_ns) {
			mls_event_wait_until(&commit->wanted, due_ns);
		} else if (commit->waiting.head || mls_store_has_changes(commit->common->store)) {
			mls_commit_now(commit, NULL);
		} else {
			commit->due_ns = 0;
		}
	}
	mls_items_end(&commit->waiting, -EIO);
}
