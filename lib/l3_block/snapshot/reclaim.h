/* SPDX-License-Identifier: BSD-3-Clause */

/* Getting space back from snapshots: folding the deleted ones, and dropping the oldest at need. */

#ifndef MLS_BLOCK_RECLAIM_H
#define MLS_BLOCK_RECLAIM_H

#include "l3_block/order/order.h"

/* The fiber. It takes the struct mls_order. */
void mls_reclaim_main(void *order);

/*
 * Waits until no deleted snapshot is left after the one with this id, or at all for MLS_LIVE.
 * Returns 0, -EROFS, or -EIO if the base or damage holds that up.
 */
int mls_reclaim_await(struct mls_order *order, uint64_t id);

#endif
