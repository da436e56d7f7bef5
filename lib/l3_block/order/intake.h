/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Taking blocks and items from the write buffer into the queue. A chunk is taken when it is full,
 * when an item comes after it, or when it has stayed unfilled for a few milliseconds.
 */

#ifndef MLS_BLOCK_INTAKE_H
#define MLS_BLOCK_INTAKE_H

#include "l3_block/order/order.h"

/* Sets up the write buffer, for so many blocks. 0 or -ENOMEM; destroy it either way. */
int mls_intake_init(struct mls_order *order, uint64_t blocks);
void mls_intake_destroy(struct mls_order *order);

/* Submits a batch of background work. Its item is ended once it is indexed. */
void mls_order_submit(struct mls_order *order, struct mls_item *item);

/* Waits until all writes acknowledged and moves sent by now are indexed. -EROFS if a write never
 * is. */
int mls_order_drain(struct mls_order *order);

/* A batch has left the queue. */
void mls_intake_end_batch(struct mls_order *order, struct mls_batch *batch, int status);

#endif
