/* SPDX-License-Identifier: BSD-3-Clause */

/* The fibers of L3, and what they ask of each other. Calls that return a status wait. */

#ifndef MLS_BLOCK_SERVICES_H
#define MLS_BLOCK_SERVICES_H

#include "l3_block/blocks.h"

/* Each takes the struct mls_blocks. */
void mls_placer_main(void *arg);
void mls_applier_main(void *arg);
void mls_committer_main(void *arg);
void mls_maintenance_main(void *arg);
void mls_cleaner_main(void *arg);

/* The applier's. Indexes records, as fast as compaction allows. `*done` says how many went in. */
int mls_order_put(struct mls_blocks *blocks, const struct mls_record *records, uint32_t count,
		  bool from_host, uint32_t *done);
int mls_order_unmap(struct mls_blocks *blocks, uint64_t first, uint64_t end);

/* Tells all who wait that something has changed. */
void mls_blocks_progress(struct mls_blocks *blocks);

/* As the index's client. */
int mls_maintenance_prepare(void *arg, const uint64_t *block_refs, size_t count);
int mls_maintenance_report(void *arg, const uint64_t *block_refs, size_t count);
int mls_maintenance_freeze(void *arg, struct mls_run *words, struct mls_encoder *note);
void mls_maintenance_damaged(void *arg);
int mls_maintenance_make_room(void *arg, unsigned tries);

/* Whether the maintenance fiber has urgent work, after a put. */
bool mls_maintenance_is_needed(const struct mls_blocks *blocks);

/* Writes wait while this holds. */
static inline bool
mls_maintenance_rebuilding(const struct mls_blocks *blocks)
{
	return blocks->maintenance.rebuild_log->meta[0] != 0;
}

/* Has the maintenance fiber look up what the puts so far supersede, and tells whether it is still
 * at it. */
void mls_find_dead_blocks(struct mls_blocks *blocks);
bool mls_is_finding_dead_blocks(const struct mls_blocks *blocks);

/* Waits until every block that is dead by now has been found. */
int mls_maintenance_reclaim(struct mls_blocks *blocks);

/* Sets the maintenance fiber to work on its goal, and waits until it is through. */
int mls_maintenance_await(struct mls_blocks *blocks);

/* The maintenance fiber's: takes steps until there is none left. */
int mls_maintenance_drain(struct mls_blocks *blocks);

/* The maintenance fiber's: makes the validity and reverse tables anew from the logical table. */
int mls_rebuild_tables(struct mls_blocks *blocks);

/* Proves that the tables agree, or says where they do not. */
int mls_check_tables(struct mls_blocks *blocks, struct mls_error *error);

/* Unmaps on the base the segments that fell free. */
void mls_cleaner_unmap_base(struct mls_blocks *blocks);

#endif
