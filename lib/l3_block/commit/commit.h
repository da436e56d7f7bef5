/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Commits: making durable all that is indexed. A commit takes its contents at one moment, the cut,
 * and then writes them through the journal while other changes go on. All on the writer thread.
 */

#ifndef MLS_BLOCK_COMMIT_H
#define MLS_BLOCK_COMMIT_H

#include "l0_journal/journal.h"
#include "l3_block/commit/atomic.h"
#include "l3_block/common/requests.h"

/* Zero it, and set the first group and `atomic`. */
struct mls_commit {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_journal *journal;
	/* Names the header in each commit. */
	const struct mls_header_stamp *stamp;
	/* Signalled at each cut. */
	struct mls_event *cut_taken;
	/* Takes over flushes whose commit is durable, to end them. */
	void (*flushed)(void *arg, struct mls_task_list *flushes);
	void *arg;

	struct mls_atomic atomic;
	/* The commit lock: held from a cut until its commit has ended. */
	struct mls_mutex lock;
	struct mls_event wanted;
	struct mls_encoder bytes;
	bool snapshot;
	bool running;
	/* Whether hosts have changed anything since the last cut, and in the commit under way. */
	bool unflushed;
	bool flushing;
	/* When the next commit is due with no flush, or 0. */
	uint64_t due_ns;
	uint64_t last_ns;
	/* Flushes for the next cut, and for the commit under way. */
	struct mls_task_list waiting;
	struct mls_task_list covered;

	struct {
		uint64_t flushes;
		uint64_t commits;
		uint64_t snapshots;
	} stats;
};

/* The fiber that commits for flushes and timers. It takes the struct mls_commit. */
void mls_committer_main(void *commit);

/* A host's change has been indexed. */
static inline void
mls_commit_note_change(struct mls_commit *commit)
{
	commit->unflushed = true;
}

/* What has changed counts for nothing after a crash, and needs no flush. No host has a channel. */
static inline void
mls_commit_waive_flush(struct mls_commit *commit)
{
	commit->unflushed = false;
}

/* Whether the next item may be indexed now, or must wait for `cut_taken`. */
static inline bool
mls_commit_may_apply(struct mls_commit *commit, struct mls_item *item)
{
	return mls_atomic_may_apply(&commit->atomic, item, commit->waiting.head, commit->flushing);
}

/* All before a host's flush has been indexed. The flush is ended once that is durable. */
void mls_commit_flush(struct mls_commit *commit, struct mls_item *flush);

/* Something was indexed: it is committed in about a second, or sooner if space calls for it. */
void mls_commit_soon(struct mls_commit *commit);
/* Asks for a commit now. */
void mls_commit_hurry(struct mls_commit *commit);

/* Whether the volume may commit with no flush. */
static inline bool
mls_commit_is_free(const struct mls_commit *commit)
{
	return mls_atomic_may_cut(&commit->atomic, commit->unflushed, false);
}

/* Whether a commit is under way, or a flush waits for one. */
static inline bool
mls_commit_is_coming(const struct mls_commit *commit)
{
	return commit->running || commit->waiting.head;
}

/* The calls below wait. A failure other than -EBUSY or -ECANCELED leaves the volume read-only. */

/* Commits all that is indexed. `stages` may be NULL. -EBUSY if the volume is not free to. */
int mls_commit_now(struct mls_commit *commit, const struct mls_commit_stages *stages);

/* Waits for a commit that writes a snapshot: one made now or, failing that, a host's next. */
int mls_commit_snapshot(struct mls_commit *commit);

/* Calls `run` while no commit is under way, so that it may use the journal. Returns its result. */
int mls_commit_exclude(struct mls_commit *commit, int (*run)(void *arg), void *arg);

#endif
