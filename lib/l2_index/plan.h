/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Choosing the next step of compaction. The choice follows from the tables alone, so a step that a
 * crash cut short is taken up again like any other.
 */

#ifndef MLS_INDEX_PLAN_H
#define MLS_INDEX_PLAN_H

#include "l2_index/job.h"
#include "l2_index/loss.h"
#include "l2_index/shape.h"

/* One column family. */
struct mls_tree {
	struct mls_tree_shape shape;
	struct mls_version *version;
	/* What is on its way into the top level, and how far it has got. */
	struct mls_run run;
	size_t run_position;
	/* Where each level was last merged down: its tables take turns. */
	uint64_t turn[MLS_MAX_LEVELS];
	uint64_t steps[MLS_MAX_LEVELS];
};

/* Work beyond keeping the levels in shape. Zero asks for none. */
struct mls_goal {
	/* Merge all that the memtable holds into the tables. */
	bool checkpoint;
	/* Merge down the main family's tables that hold unsettled records; or poisoned ranges. */
	bool sink_unsettled;
	bool sink_poison;
	/* Write anew every table whose log has a lower id. */
	uint64_t rewrite_below;
	/* Take a range out of the main family's tables. `erase_first` rises as that is done. */
	uint64_t erase_first;
	uint64_t erase_end;
	/*
	 * A checkpoint hides the memtable's entries from mls_index_find_dead. With `settle_first`
	 * it settles them before, and meanwhile sets `closing`: the client should then put nothing.
	 */
	bool settle_first;
	bool closing;
	/* What any step may do about a block that it cannot read. */
	struct mls_loss_policy loss;
};

/* Each returns false if it has nothing to do. In order of urgency: */

/* Goes on with a table of which a step used only the front. */
bool mls_plan_clipped(const struct mls_tree *tree, struct mls_plan *plan);
/* Merges down a level that is over its limit, or joins small tables. */
bool mls_plan_upkeep(struct mls_tree *tree, struct mls_plan *plan);
bool mls_plan_run(const struct mls_tree *tree, struct mls_plan *plan);
/* Writes anew a table that is damaged, or older than the goal allows. */
bool mls_plan_rewrite(const struct mls_tree *tree, const struct mls_goal *goal,
		      struct mls_plan *plan);
/* Sinks or erases what the goal names. */
bool mls_plan_goal(const struct mls_tree *tree, const struct mls_goal *goal, struct mls_plan *plan);

/* The records by which the levels are over their limits. */
uint64_t mls_tree_excess(const struct mls_tree *tree);

#endif
