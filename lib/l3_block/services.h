/* SPDX-License-Identifier: BSD-3-Clause */

/* The fibers of L3, and what they ask of each other. Calls that return a status wait. */

#ifndef MLS_BLOCK_SERVICES_H
#define MLS_BLOCK_SERVICES_H

#include "l3_block/blocks.h"

/* Each takes the struct mls_blocks. */
void mls_placer_main(void *arg);
void mls_applier_main(void *arg);
void mls_committer_main(void *arg);
void mls_keeper_main(void *arg);
void mls_cleaner_main(void *arg);

/* The applier's. Indexes records, as fast as compaction allows. `*done` says how many went in. */
int mls_order_put(struct mls_blocks *blocks, const struct mls_record *records, uint32_t count,
		  bool from_host, uint32_t *done);
int mls_order_unmap(struct mls_blocks *blocks, uint64_t first, uint64_t end);

/* Tells all who wait that something has changed. */
void mls_blocks_progress(struct mls_blocks *blocks);

/* As the index's client. */
int mls_keeper_prepare(void *arg, const uint64_t *tokens, size_t count);
int mls_keeper_report(void *arg, const uint64_t *tokens, size_t count);
int mls_keeper_freeze(void *arg, struct mls_run *words, struct mls_encoder *note);
void mls_keeper_damaged(void *arg);
int mls_keeper_make_room(void *arg, unsigned tries);

/* Whether the keeper has urgent work, after a put. */
bool mls_keeper_is_needed(const struct mls_blocks *blocks);

/* Writes wait while this holds. */
static inline bool
mls_keeper_rebuilding(const struct mls_blocks *blocks)
{
	return blocks->keeper.rebuild_log->meta[0] != 0;
}

/* Has the keeper look up what the puts so far supersede, and tells whether it is still at it. */
void mls_keeper_settle(struct mls_blocks *blocks);
bool mls_keeper_is_settling(const struct mls_blocks *blocks);

/* Waits until every block that is dead by now has been found. */
int mls_keeper_reclaim(struct mls_blocks *blocks);

/* Sets the keeper to work on its goal, and waits until it is through. */
int mls_keeper_await(struct mls_blocks *blocks);

/* The keeper's: takes steps until there is none left. */
int mls_keeper_drain(struct mls_blocks *blocks);

/* The keeper's: makes the validity and reverse tables anew from the logical table. */
int mls_rebuild_tables(struct mls_blocks *blocks);

/* Proves that the tables agree, or says where they do not. */
int mls_check_tables(struct mls_blocks *blocks, struct mls_error *error);

/* Unmaps on the base the segments that fell free. */
void mls_cleaner_unmap_base(struct mls_blocks *blocks);

#endif
