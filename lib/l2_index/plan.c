/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/plan.h"

static bool
merge_down(const struct mls_tree *tree, unsigned level, uint32_t at, struct mls_plan *plan)
{
	const struct mls_slice *slice = &tree->version->levels[level].slices[at];

	*plan = (struct mls_plan){
		.level = level - 1,
		.at = mls_level_find(&tree->version->levels[level - 1], slice->first),
		.from_slice = slice,
	};
	return true;
}

static bool
rewrite(const struct mls_tree *tree, unsigned level, uint32_t at, uint32_t count,
	struct mls_plan *plan)
{
	*plan = (struct mls_plan){
		.level = level,
		.at = at,
		.rewrite_end = tree->version->levels[level].slices[at + count - 1].end,
	};
	return true;
}

static uint32_t
find_clipped(const struct mls_level *level, enum mls_clip clip)
{
	uint32_t at = 0;

	while (at < level->count && level->slices[at].table->summary.clip != clip) {
		at++;
	}
	return at;
}

/* The step that the level above, or the run, is in the middle of. */
static bool
plan_from_above(const struct mls_tree *tree, unsigned level, struct mls_plan *plan)
{
	const struct mls_level *above = &tree->version->levels[level + 1];
	uint32_t at;

	if (level + 1 == tree->shape.levels) {
		return mls_plan_run(tree, plan);
	}
	at = find_clipped(above, MLS_CLIPPED_SOURCE);
	return at < above->count && merge_down(tree, level + 1, at, plan);
}

bool
mls_plan_clipped(const struct mls_tree *tree, struct mls_plan *plan)
{
	const struct mls_version *version = tree->version;

	for (unsigned level = 0; level < tree->shape.levels; level++) {
		uint32_t at = find_clipped(&version->levels[level], MLS_CLIPPED_TARGET);

		if (at == version->levels[level].count) {
			continue;
		}
		/* Its rest is written anew in any case, so let what is due for it go in now. */
		if (!plan_from_above(tree, level, plan) || plan->at != at) {
			return rewrite(tree, level, at, 1, plan);
		}
		plan->rewrite_end = version->levels[level].slices[at].end;
		return true;
	}
	for (unsigned level = 0; level + 1 < tree->shape.levels; level++) {
		if (plan_from_above(tree, level, plan)) {
			return true;
		}
	}
	return false;
}

static bool
join_neighbours(const struct mls_tree *tree, unsigned index, struct mls_plan *plan)
{
	const struct mls_level *level = &tree->version->levels[index];

	if (level->count <= mls_level_max_tables(&tree->shape, level->records)) {
		return false;
	}
	for (uint32_t at = 0; at + 1 < level->count; at++) {
		if (level->slices[at].table->summary.records +
			    level->slices[at + 1].table->summary.records <=
		    tree->shape.table_records) {
			return rewrite(tree, index, at, 2, plan);
		}
	}
	return false;
}

bool
mls_plan_upkeep(struct mls_tree *tree, struct mls_plan *plan)
{
	for (unsigned i = 0; i < tree->shape.levels; i++) {
		const struct mls_level *level = &tree->version->levels[i];

		if (join_neighbours(tree, i, plan)) {
			return true;
		}
		if (i > 0 && level->records > tree->shape.limits[i]) {
			uint32_t at = mls_level_find(level, tree->turn[i]) % level->count;

			tree->turn[i] = level->slices[at].end;
			return merge_down(tree, i, at, plan);
		}
	}
	return false;
}

bool
mls_plan_run(const struct mls_tree *tree, struct mls_plan *plan)
{
	unsigned top = tree->shape.levels - 1;
	uint64_t key = mls_run_key(&tree->run, tree->run_position);

	*plan = (struct mls_plan){
		.level = top,
		.at = mls_level_find(&tree->version->levels[top], key),
		.from_run = true,
	};
	return key != MLS_NO_KEY;
}

bool
mls_plan_rewrite(const struct mls_tree *tree, const struct mls_goal *goal, struct mls_plan *plan)
{
	for (unsigned i = 0; i < tree->shape.levels; i++) {
		const struct mls_level *level = &tree->version->levels[i];

		for (uint32_t at = 0; at < level->count; at++) {
			const struct mls_table *table = level->slices[at].table;

			if (table->rewrite || table->log->id < goal->rewrite_below) {
				return rewrite(tree, i, at, 1, plan);
			}
		}
	}
	return false;
}

static bool
is_to_be_erased(const struct mls_slice *slice, const struct mls_goal *goal)
{
	return mls_max(slice->first, goal->erase_first) < mls_min(slice->end, goal->erase_end);
}

static bool
must_sink(const struct mls_slice *slice, const struct mls_goal *goal)
{
	const struct mls_table_summary *summary = &slice->table->summary;

	return (goal->sink_unsettled && summary->unsettled > 0) ||
	       (goal->sink_poison && summary->poisoned > 0) || is_to_be_erased(slice, goal);
}

/* A range is erased on the bottom level, once nothing above it is left to show through. */
bool
mls_plan_goal(const struct mls_tree *tree, const struct mls_goal *goal, struct mls_plan *plan)
{
	const struct mls_level *bottom = &tree->version->levels[0];
	uint32_t at;

	for (unsigned i = tree->shape.levels - 1; i > 0; i--) {
		const struct mls_level *level = &tree->version->levels[i];

		for (at = 0; at < level->count; at++) {
			if (must_sink(&level->slices[at], goal)) {
				return merge_down(tree, i, at, plan);
			}
		}
	}
	at = mls_level_find(bottom, goal->erase_first);
	if (at == bottom->count || !is_to_be_erased(&bottom->slices[at], goal)) {
		return false;
	}
	*plan = (struct mls_plan){
		.at = at,
		.rewrite_end = goal->erase_end,
		.erase_first = goal->erase_first,
		.erase_end = goal->erase_end,
	};
	return true;
}

uint64_t
mls_tree_excess(const struct mls_tree *tree)
{
	uint64_t excess = 0;

	for (unsigned i = 1; i < tree->shape.levels; i++) {
		uint64_t records = tree->version->levels[i].records;

		excess += records - mls_min(records, tree->shape.limits[i]);
	}
	return excess;
}
