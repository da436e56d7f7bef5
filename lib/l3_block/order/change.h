/* SPDX-License-Identifier: BSD-3-Clause */

/* Indexing what hosts change, with regard to the snapshots. These wait. */

#ifndef MLS_BLOCK_CHANGE_H
#define MLS_BLOCK_CHANGE_H

#include "l3_block/order/order.h"

/*
 * For a change that was not acknowledged, before the deltas' lock is taken: waits while snapshots
 * that hold too much give way. Returns 0, or -ENOSPC if they do not.
 */
int mls_order_admit(struct mls_order *order, bool has_data);

/* As mls_order_put, for up to MLS_BATCH_BLOCKS records from hosts. Under the deltas' lock. */
int mls_order_change(struct mls_order *order, const struct mls_record *records, uint32_t count,
		     uint32_t *done);

#endif
