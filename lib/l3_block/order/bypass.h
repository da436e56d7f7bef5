/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The way of moved blocks past the queue. A move changes nothing that hosts see, and counts only if
 * the record is still the same, so it needs no place in their order. And it must not have one:
 * hosts' batches may be waiting for the segment that it frees.
 */

#ifndef MLS_BLOCK_BYPASS_H
#define MLS_BLOCK_BYPASS_H

#include "l3_block/order/order.h"

/* Waits until so many blocks may be moved. Returns 0 if at once, 1 after a wait, or -ECANCELED. */
int mls_order_await_bypass(struct mls_order *order, uint32_t blocks);

/*
 * Straight after that: places and sends a batch of moves, whose item is ended once it is indexed.
 * If it might take room that acknowledged writes need, it joins the queue behind them. May wait.
 */
void mls_order_bypass(struct mls_order *order, struct mls_batch *batch);

#endif
