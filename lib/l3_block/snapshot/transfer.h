/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Emptying a delta. Both calls wait, and let hosts' changes in between their steps. Each step
 * leaves every snapshot whole, so after a failure or a crash they just start again. They return 0,
 * -EBADMSG if some of the index cannot be read, -ECANCELED if the volume is closing, or another
 * errno.
 */

#ifndef MLS_BLOCK_TRANSFER_H
#define MLS_BLOCK_TRANSFER_H

#include "l3_block/order/order.h"

/*
 * Hands what older snapshots need of a deleted one's delta on to the delta before it, frees the
 * rest, and takes the delta off the list. One fiber at a time.
 */
int mls_fold_delta(struct mls_order *order, uint64_t id);

/* Hands the newest delta, a snapshot's, back to the live content. Hosts must change nothing. */
int mls_undo_delta(struct mls_order *order, uint64_t id);

enum mls_sought {
	MLS_SEEK_ANYTHING,
	/* What cannot be read now; and what was given up for good. */
	MLS_SEEK_DAMAGE,
	MLS_SEEK_LOSS,
};

/* Returns 1 if the index has that in [first, end), 0 if not, or an errno. */
int mls_index_has(struct mls_order *order, uint64_t first, uint64_t end, enum mls_sought sought);

/* Cuts keys that nothing needs out of the tables, readable or not. Hosts wait meanwhile. */
int mls_erase_keys(struct mls_order *order, uint64_t first, uint64_t end);

#endif
