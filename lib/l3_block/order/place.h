/* SPDX-License-Identifier: BSD-3-Clause */

/* Giving each batch its places in the data area, in the order of the queue, and sending it. */

#ifndef MLS_BLOCK_PLACE_H
#define MLS_BLOCK_PLACE_H

#include "l3_block/order/order.h"

/* Clears what the order keeps in a batch. */
void mls_batch_begin(struct mls_order *order, struct mls_batch *batch);

/*
 * Places what it can with no wait. Returns 0 when that is all, -EROFS, -EBUSY during a rebuild,
 * -EINPROGRESS while the cleaner is to catch up, or an error of mls_space_place.
 */
int mls_order_try_place(struct mls_order *order, struct mls_batch *batch);

/* Adds an item to the end of the queue. */
void mls_order_enqueue(struct mls_order *order, struct mls_item *item);

/* The fiber for batches that could not be placed on arrival. It takes the struct mls_order. */
void mls_placer_main(void *order);

#endif
