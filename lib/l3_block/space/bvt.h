/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The validity table on the base: the index's family of words.
 *
 *   key                      value
 *   block / 64               the valid bits of those 64 blocks
 *   2^40 + first block / 64  the number of valid blocks in the segment that starts there
 *
 * A missing record is zero. The table is as of the last checkpoint; the WAL's puts and block
 * references (the BAL) bring it up to date. These calls wait, and return 0, -EIO or -ENOMEM.
 */

#ifndef MLS_BLOCK_BVT_H
#define MLS_BLOCK_BVT_H

#include "l3_block/space/space.h"

int mls_bvt_load_counts(struct mls_space *space);

/* Makes sure that a block's page is in memory. It stays until mls_bvt_evict. */
int mls_bvt_load(struct mls_space *space, mls_hba hba);

/* Whether any segment of a page has a valid block. Does not wait. */
bool mls_bvt_page_in_use(const struct mls_space *space, uint64_t number);

/* Hands over what changed since the last call. Nothing else may change the space meanwhile. */
int mls_bvt_take_changes(struct mls_space *space, struct mls_run *run);

/* Drops pages that the tables have, down to a fixed number. Not during a checkpoint. */
void mls_bvt_evict(struct mls_space *space);

#endif
