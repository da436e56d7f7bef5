/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which writes a full thin base refuses. The last of the room is kept for overwrites, which give as
 * much back, so that a file system can still delete files and discard their blocks.
 */

#ifndef MLS_BLOCK_CAPACITY_H
#define MLS_BLOCK_CAPACITY_H

#include "l3_block/order/order.h"

/*
 * For hosts' blocks that are written, before they are indexed. Gives -ENOSPC to the waiters of
 * those that must not be, and marks them as outdated. Waits. 0 or -EIO.
 */
int mls_order_refuse_excess(struct mls_order *order, struct mls_batch *batch);

#endif
