/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/delta/pressure.h"

/* After so many failures in a row, which take over a second, writes wait no longer. */
#define LASTING_FAILURES 6u
/* The journal is judged anew when the logs have changed by this share of their number. */
#define LOGS_PER_CHANGE 1024u

uint64_t
mls_deltas_margin(const struct mls_deltas *deltas)
{
	return mls_space_spare(deltas->space, deltas->common->size) / 4;
}

static uint64_t
most_blocks(const struct mls_deltas *deltas)
{
	return deltas->space->segments.total_blocks - mls_deltas_margin(deltas);
}

static uint64_t
used_blocks(const struct mls_deltas *deltas)
{
	const uint64_t valid = deltas->space->segments.valid_blocks;

	return valid - mls_min(mls_index_unsettled(&deltas->common->index), valid);
}

static uint64_t
most_table_blocks(const struct mls_store *store)
{
	return store->chunks.total_blocks / 4 * 3;
}

uint64_t
mls_deltas_room(const struct mls_deltas *deltas)
{
	return most_blocks(deltas) - mls_min(most_blocks(deltas), used_blocks(deltas));
}

/* Writes may have gone past the limit, while blocks that were kept counted as maybe dead. */
uint64_t
mls_deltas_shortfall(const struct mls_deltas *deltas, uint64_t wanted, uint64_t freed)
{
	const uint64_t needed = used_blocks(deltas) + wanted + 1;

	return wanted > 0 ? needed - mls_min(needed, most_blocks(deltas) + freed) : 0;
}

bool
mls_deltas_index_takes(struct mls_deltas *deltas, uint64_t changes)
{
	const struct mls_store *store = deltas->common->store;
	const uint64_t blocks = mls_div_up(2 * changes * MLS_RECORD_SIZE, MLS_BLOCK_SIZE);

	return changes == 0 || (!mls_deltas_crowd_index(deltas) &&
				store->table_blocks + blocks <= most_table_blocks(store));
}

uint64_t
mls_deltas_held(const struct mls_deltas *deltas, bool deleted)
{
	uint64_t blocks = 0;

	for (unsigned i = 0; i < deltas->count; i++) {
		blocks += mls_delta_is_deleted(&deltas->list[i]) == deleted ? deltas->list[i].blocks
									    : 0;
	}
	return blocks;
}

/*
 * With no snapshots the logs take half of the reserve at most, and fit the journal with its room
 * for edits to spare. What is left beyond these limits takes the records that are on their way.
 */
bool
mls_deltas_crowd_index(struct mls_deltas *deltas)
{
	const struct mls_store *store = deltas->common->store;
	/* Logs that were made, and those that were deleted. */
	const uint64_t changes = 2 * store->next_id - store->log_count;

	if (deltas->count == 0) {
		return false;
	}
	if (changes - deltas->store_changes >
	    (deltas->journal_is_short ? 0 : store->log_count / LOGS_PER_CHANGE)) {
		deltas->store_changes = changes;
		deltas->journal_is_short = !mls_journal_fits_with_edits(
			deltas->journal, mls_store_snapshot_size(store));
	}
	return deltas->journal_is_short || store->table_blocks > most_table_blocks(store);
}

bool
mls_deltas_hold_too_much(struct mls_deltas *deltas)
{
	return deltas->count > 0 &&
	       (mls_deltas_room(deltas) == 0 || mls_deltas_crowd_index(deltas));
}

bool
mls_deltas_hold_much(const struct mls_deltas *deltas)
{
	const struct mls_store *store = deltas->common->store;

	return mls_deltas_newest(deltas) >= 0 &&
	       (mls_deltas_held(deltas, false) > mls_deltas_room(deltas) ||
		store->table_blocks > store->chunks.total_blocks / 8 * 5);
}

/* A revert or a receive must leave the snapshots as they were. */
int
mls_deltas_droppable(const struct mls_deltas *deltas)
{
	for (unsigned i = 0; i < deltas->count; i++) {
		const struct mls_delta *delta = &deltas->list[i];

		if (!mls_delta_is_deleted(delta) && !(delta->snapshot.flags & MLS_SNAPSHOT_KEEP)) {
			return mls_deltas_reverting(deltas) == MLS_LIVE ? (int)i : -1;
		}
	}
	return -1;
}

int
mls_deltas_foldable(const struct mls_deltas *deltas)
{
	for (unsigned i = 0; i < deltas->count; i++) {
		if (mls_delta_is_deleted(&deltas->list[i]) &&
		    deltas->list[i].retry_ns <= mls_thread_now(deltas->common->writer)) {
			return (int)i;
		}
	}
	return -1;
}

bool
mls_deltas_will_yield(struct mls_deltas *deltas)
{
	if (deltas->count == 0 || !mls_is_working(deltas->common) ||
	    deltas->failures >= LASTING_FAILURES ||
	    (mls_deltas_foldable(deltas) < 0 &&
	     (mls_deltas_droppable(deltas) < 0 || !mls_deltas_hold_too_much(deltas)))) {
		return false;
	}
	mls_event_signal(&deltas->wanted);
	return true;
}

uint64_t
mls_deltas_allowance(struct mls_deltas *deltas, uint64_t records, uint64_t blocks)
{
	if (deltas->count == 0) {
		return mls_min(records, blocks);
	}
	if (mls_deltas_crowd_index(deltas)) {
		return 0;
	}
	if (mls_deltas_droppable(deltas) < 0) {
		blocks = mls_min(blocks, mls_deltas_room(deltas));
	}
	return mls_min(records / 2, blocks);
}
