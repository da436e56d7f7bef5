/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An unmap costs what was mapped, not what it spans. Where few blocks are mapped, each gets a hole
 * in the memtable. Where many are, more than half a memtable, the whole range is cut out of the
 * tables. Other writes wait meanwhile; reads do not.
 */

#ifndef MLS_BLOCK_UNMAP_H
#define MLS_BLOCK_UNMAP_H

#include "l3_block/order/order.h"

/* For the fiber that applies the order. Waits. */
int mls_order_unmap(struct mls_order *order, uint64_t first, uint64_t end);

#endif
