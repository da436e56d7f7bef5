/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream of records in order of key, from a run or from tables. Calls that return a status wait,
 * and give -EIO if the base is away.
 *
 * Where a table's block cannot be read, the stream has poisoned ranges in its place, marked
 * MLS_UNREAD. A stream for compaction fails with -EBADMSG instead, unless the block is dropped.
 */

#ifndef MLS_INDEX_SOURCE_H
#define MLS_INDEX_SOURCE_H

#include "l2_index/dropped.h"
#include "l2_index/run.h"
#include "l2_index/version.h"

struct mls_source {
	/* The current record and its key, which is MLS_NO_KEY at the end. */
	uint8_t *record;
	uint64_t key;
	uint8_t *leaf_end;

	/* Set by the caller. With `section`, blocks are copied from the cache where it has them. */
	uint32_t record_size;
	struct mls_reader *reader;
	const struct mls_cache *cache;
	struct mls_grace_reader *section;
	bool for_compaction;
	/* Blocks that count as unreadable without a try, or NULL. */
	const struct mls_dropped *dropped;
	/* Below this key, an unreadable leaf poisons only the keys that its filter lets through. */
	uint64_t sift_end;
	/*
	 * Ask for a table with an unreadable block to be written anew. On the writer thread only.
	 */
	bool repair;

	/* The block behind -EBADMSG. */
	struct mls_table_block unreadable;
	/* The last table for which the stream had to show poison, if any. */
	struct mls_table *damaged;
	uint64_t fetched;

	const struct mls_run *run;
	size_t run_position;

	const struct mls_slice *slice;
	const struct mls_slice *slices_end;
	/* Nothing below `floor` is wanted, and nothing from `ceiling` on. */
	uint64_t floor;
	uint64_t ceiling;
	struct mls_table_block group;
	uint32_t next_leaf;
	/* The end of the unreadable leaf that is being shown, piece by piece. */
	uint64_t poison_end;
	uint8_t index_block[MLS_BLOCK_SIZE];
	uint8_t leaf[MLS_BLOCK_SIZE];
};

void mls_source_open_run(struct mls_source *source, const struct mls_run *run, size_t position);

/* The stream may go on past `end`, but need not. The slices must outlast it. */
int mls_source_open_slices(struct mls_source *source, const struct mls_slice *slices,
			   uint32_t count, uint64_t first, uint64_t end);

/* The place in its run of the current record. */
size_t mls_source_position(const struct mls_source *source);

int mls_source_refill(struct mls_source *source);

static inline int
mls_source_advance(struct mls_source *source, size_t record_size)
{
	source->record += record_size;
	if (source->record == source->leaf_end) {
		return mls_source_refill(source);
	}
	source->key = mls_record_key(source->record);
	return 0;
}

/* Drops all that lies below `key`, which may be the front of a poisoned range. */
int mls_source_skip(struct mls_source *source, uint64_t key);

#endif
