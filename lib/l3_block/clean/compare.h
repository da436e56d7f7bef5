/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking live data through mls_copies.mend, so that every member of a mirror has it. */

#ifndef MLS_BLOCK_COMPARE_H
#define MLS_BLOCK_COMPARE_H

#include "l3_block/order/order.h"

/* As mls_blocks_await_writes and mls_blocks_compare. */
void mls_await_writes(struct mls_order *order);
int mls_compare_data(struct mls_order *order, struct mls_comparison *comparison);

#endif
