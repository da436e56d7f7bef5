/* SPDX-License-Identifier: BSD-3-Clause */

/* What the files of the index share, and the layers above do not need. */

#ifndef MLS_INDEX_INTERNAL_H
#define MLS_INDEX_INTERNAL_H

#include "l2_index/index.h"

#define MLS_BLOCK_REFS_SIZE ((size_t)MLS_MAX_MEMTABLE_ENTRIES * MLS_BLOCK_REF_SIZE)

/* NULL if memory is short. */
struct mls_reader *mls_index_take_reader(struct mls_index *index, struct mls_reader_pool *pool);
void mls_index_give_reader(struct mls_reader_pool *pool, struct mls_reader *reader);

/* Shows other cores the present memtables and tables. A grace period must pass before the next. */
void mls_index_publish(struct mls_index *index);

uint64_t mls_index_frozen_first(const struct mls_index *index);

/* What the WAL can take besides the block references that the frozen memtable may yet report. */
uint64_t mls_index_wal_room(const struct mls_index *index);

/* Logs block references and reports them to the client. Under the lock. */
int mls_index_report(struct mls_index *index, enum mls_frame type, size_t count, uint32_t settled);

/* As mls_store_create, but waits for room. */
int mls_index_create_log(struct mls_index *index, uint32_t bucket, uint64_t bytes,
			 uint32_t meta_len, struct mls_log **log);

/*
 * Before a step changes the tables. Records weigh more in a level's excess than in a run, but
 * writes may have been acknowledged on the room that there was, and the next step may never
 * succeed.
 */
void mls_index_keep_room(struct mls_index *index);

/* For a source. The keys of the other families lie too far apart to be tried one by one. */
static inline uint64_t
mls_index_sift_end(const struct mls_index *index, enum mls_family family)
{
	return family == MLS_FAMILY_MAIN ? index->params.shape.keys[family] : 0;
}

/* Adds an unreadable block to `dropped`, or returns -EBADMSG if it must be kept: see loss.h. */
int mls_index_drop_block(struct mls_index *index, enum mls_family family,
			 const struct mls_goal *goal, const struct mls_table_block *block,
			 struct mls_dropped *dropped);

/* Runs one step and applies its result. After -EBADMSG or -EIO the tables are as they were. */
int mls_index_compact(struct mls_index *index, enum mls_family family, const struct mls_plan *plan,
		      struct mls_goal *goal);

/* The most block references that a step reports, unless it merges the frozen memtable. */
uint64_t mls_index_step_block_refs(const struct mls_index *index);
uint64_t mls_index_step_bytes(const struct mls_index *index);

/* Ends a change that was made under the lock, with the given status, and returns that. */
int mls_index_unlock(struct mls_index *index, int status);

/* The three stages of a checkpoint. The maintenance fiber merges the runs between the last two. */
int mls_checkpoint_begin(struct mls_index *index);
int mls_checkpoint_sort(struct mls_index *index);
int mls_checkpoint_end(struct mls_index *index);

/* As in lookup.h, but below the active memtable. NULL or -EBADMSG if a block is missing. */
const uint8_t *mls_index_prefetch_older(const struct mls_index *index, const struct mls_view *view,
					uint64_t key);
/* `fingers` has one for each level. They start zeroed, and last as long as the view is in use. */
const uint8_t *mls_index_try_get_older(const struct mls_index *index, const struct mls_view *view,
				       uint64_t key, const uint8_t *hint,
				       struct mls_finger *fingers);
int mls_index_get_older(struct mls_index *index, uint64_t key, struct mls_record *record,
			struct mls_table_block *lost);

#endif
