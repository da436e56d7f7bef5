/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where the base has changed since a given commit, so that a member which was away gets only that.
 * Time is counted in flushes. Each stretch of the base has the time of its last write.
 */

#ifndef MLS_MIRROR_CHANGES_H
#define MLS_MIRROR_CHANGES_H

#include "base/util.h"

/* Every block has changed since then. */
#define MLS_EVER 0u

/* A member that holds commit `sync_id` or a later one has all that was written before `time`. */
struct mls_milestone {
	uint64_t sync_id;
	uint64_t time;
};

/* Those of the last two commits, the later first: it may not have reached the member. */
struct mls_milestones {
	struct mls_milestone list[2];
};

struct mls_changes {
	uint64_t *times;
	uint64_t mask;
	unsigned shift;
	/* Each flush that starts adds one. Writes that ended before `flushed` are durable. */
	uint64_t now;
	uint64_t flushed;
	struct mls_milestones milestones;
};

/* Returns 0 or -ENOMEM. If the base grows, stretches share entries, which errs on the safe side. */
int mls_changes_init(struct mls_changes *changes, uint64_t blocks);
void mls_changes_destroy(struct mls_changes *changes);

/* A write has ended, well or not. */
void mls_changes_note(struct mls_changes *changes, uint64_t block, uint64_t count);

/* Commit `sync_id`, or something that precedes it, is being written. */
void mls_changes_note_commit(struct mls_changes *changes, uint64_t sync_id);

bool mls_changed_since(const struct mls_changes *changes, uint64_t time, uint64_t block,
		       uint64_t count);

/* The time from which a member that holds commit `sync_id` may lack writes. */
uint64_t mls_milestones_time(const struct mls_milestones *milestones, uint64_t sync_id);

#endif
