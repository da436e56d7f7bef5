/* SPDX-License-Identifier: BSD-3-Clause */

/* What the keeper does next, and settling by look-up. */

#include "l2_index/internal.h"

#define PREFETCH_DISTANCE 12u
#define LOOKUPS_PER_PAUSE 256u

uint64_t
mls_index_step_bytes(const struct mls_index *index)
{
	/* A step halts between keys, and one key may report both of its records. */
	return MLS_FRAME_SIZE + (mls_index_step_tokens(index) + 1) * MLS_TOKEN_SIZE;
}

/* The frozen memtable's tokens always have room in the WAL. Other steps wait for the next WAL. */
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

/* Takes the most urgent step within [from, to]. Sets `*held_up` if one needs a new WAL. */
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
		rc = take_step(index, REWRITE, REACH_GOAL, goal, &held_up);
		if (rc != 0 || !held_up) {
			return rc;
		}
	}
	goal->checkpoint = false;
	return worked(mls_checkpoint_begin(index));
}

/* Collects the tokens of what entries [from, *to) supersede. Lowers `*to` at a lost block. */
static int
find_superseded(struct mls_index *index, uint32_t from, uint32_t *to, size_t *count)
{
	const struct mls_entry *entries = index->active->entries;
	const struct mls_view *view = atomic_load(&index->view);

	for (uint32_t i = from; i < *to; i++) {
		struct mls_record found;
		struct mls_table_block lost;
		const uint8_t *older = found.bytes;

		if (i + PREFETCH_DISTANCE < *to) {
			const struct mls_entry *later = &entries[i + PREFETCH_DISTANCE];

			if (later->previous) {
				__builtin_prefetch(&entries[later->previous - 1]);
			} else {
				mls_index_prefetch_older(index, view,
							 mls_record_key(later->record.bytes));
			}
		}
		if (entries[i].previous) {
			older = entries[entries[i].previous - 1].record.bytes;
		} else {
			int rc = mls_index_get_older(index, mls_record_key(entries[i].record.bytes),
						     &found, &lost);

			if (rc == -EBADMSG) {
				/* Only the keeper drops tables, so this one is still there. */
				lost.table->rewrite = true;
				*to = i;
				return 0;
			}
			if (rc != 0) {
				return rc;
			}
		}
		if (mls_record_kind(older) == MLS_PUT) {
			index->tokens[(*count)++] = mls_record_word(older);
		}
		if (i % LOOKUPS_PER_PAUSE == 0) {
			mls_fiber_pause();
		}
	}
	return 0;
}

int
mls_index_settle(struct mls_index *index)
{
	const struct mls_index_client *client = &index->params.client;
	struct mls_memtable *memtable = index->active;
	const uint64_t frame = MLS_FRAME_SIZE + 4;
	uint64_t room = mls_index_wal_room(index);
	uint64_t most = mls_min(MLS_SETTLE_BATCH, (room - mls_min(room, frame)) / MLS_TOKEN_SIZE);
	uint32_t from = memtable->settled;
	uint32_t to = mls_min(memtable->count, from + most);
	size_t count = 0;
	int rc;

	index->wal_promised = frame + (uint64_t)(to - from) * MLS_TOKEN_SIZE;
	rc = find_superseded(index, from, &to, &count);
	if (rc == 0 && count > 0) {
		rc = client->prepare(client->arg, index->tokens, count);
	}
	if (rc == 0 && to > from) {
		mls_mutex_lock(index->params.lock);
		memtable->settled = to;
		index->settled_tokens += count;
		rc = worked(mls_index_unlock(
			index, mls_index_report(index, MLS_FRAME_SETTLED, count, to)));
	}
	index->wal_promised = 0;
	return rc;
}
