/* SPDX-License-Identifier: BSD-3-Clause */

/* Choosing and taking the next step of compaction or of a checkpoint. */

#include "l2_index/internal.h"

/* The frozen memtable's block references always have room in the WAL. Other steps wait for the next
 * WAL. */
static bool
wal_can_take(const struct mls_index *index, enum mls_family family, const struct mls_plan *plan)
{
	bool reports = family == MLS_FAMILY_MAIN && (plan->from_slice || plan->erase_end > 0);

	return !reports || mls_index_wal_room(index) >= mls_index_step_bytes(index);
}

enum urgency {
	FINISH_CLIPPED,
	KEEP_SHAPE,
	MERGE_RUN,
	REWRITE,
	REACH_GOAL,
};

static bool
make_plan(struct mls_index *index, enum urgency urgency, enum mls_family family,
	  const struct mls_goal *goal, struct mls_plan *plan)
{
	struct mls_tree *tree = &index->trees[family];

	switch (urgency) {
	case FINISH_CLIPPED:
		return mls_plan_clipped(tree, plan);
	case KEEP_SHAPE:
		return mls_plan_upkeep(tree, plan);
	case MERGE_RUN:
		return mls_plan_run(tree, plan);
	case REWRITE:
		return mls_plan_rewrite(tree, goal, plan);
	default:
		return family == MLS_FAMILY_MAIN && mls_plan_goal(tree, goal, plan);
	}
}

/* A repair that would lose data is not made, and must not hold up other work. */
static bool
abandon_repair(struct mls_tree *tree, const struct mls_plan *plan, const struct mls_goal *goal)
{
	struct mls_table *table = tree->version->levels[plan->level].slices[plan->at].table;

	if (goal->loss.drop == MLS_DROP_NOTHING || !table->rewrite) {
		return false;
	}
	table->rewrite = false;
	return true;
}

/*
 * Takes the most urgent step within [from, to]. Sets `*held_up` if one needs a new WAL. Returns
 * -EAGAIN if it abandoned a repair.
 */
static int
take_step(struct mls_index *index, enum urgency from, enum urgency to, struct mls_goal *goal,
	  bool *held_up)
{
	struct mls_plan plan;

	for (unsigned urgency = from; urgency <= to; urgency++) {
		for (unsigned family = 0; family < MLS_FAMILIES; family++) {
			if (!make_plan(index, urgency, family, goal, &plan)) {
				continue;
			}
			if (wal_can_take(index, family, &plan)) {
				int rc = mls_index_compact(index, family, &plan, goal);

				if (rc == -EBADMSG && urgency == REWRITE &&
				    abandon_repair(&index->trees[family], &plan, goal)) {
					return -EAGAIN;
				}
				return rc != 0 ? rc : 1;
			}
			*held_up = true;
		}
	}
	return 0;
}

static int
worked(int rc)
{
	return rc != 0 ? rc : 1;
}

/* The lock waits for a put that is under way. What cannot be settled is left to compaction. */
static void
settle_memtable(struct mls_index *index)
{
	mls_mutex_lock(index->params.lock);
	mls_mutex_unlock(index->params.lock);
	while (mls_index_find_dead(index) > 0) {
		mls_fiber_pause();
	}
}

/* A wish for a checkpoint outlasts a failure, since an erasure must not go ahead without it. */
static int
begin_checkpoint(struct mls_index *index, struct mls_goal *goal)
{
	int rc;

	goal->checkpoint = false;
	goal->closing = goal->settle_first;
	if (goal->closing) {
		settle_memtable(index);
	}
	rc = mls_checkpoint_begin(index);
	goal->closing = false;
	goal->checkpoint |= rc != 0;
	return rc;
}

int
mls_index_step(struct mls_index *index, struct mls_goal *goal)
{
	bool held_up = false;
	int rc;

	if (index->frozen && !index->frozen_sorted) {
		return worked(mls_checkpoint_sort(index));
	}
	rc = take_step(index, FINISH_CLIPPED, MERGE_RUN, goal, &held_up);
	if (rc != 0) {
		return rc;
	}
	if (index->frozen) {
		return worked(mls_checkpoint_end(index));
	}
	if (!held_up && !goal->checkpoint && !mls_index_wants_checkpoint(index)) {
		do {
			rc = take_step(index, REWRITE, REACH_GOAL, goal, &held_up);
		} while (rc == -EAGAIN);
		if (rc != 0 || !held_up) {
			return rc;
		}
	}
	return worked(begin_checkpoint(index, goal));
}
