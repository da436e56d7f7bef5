/* SPDX-License-Identifier: BSD-3-Clause */

/* Giving each batch its places in the data area, in the order of the queue, and sending it. */

#ifndef MLS_BLOCK_PLACE_H
#define MLS_BLOCK_PLACE_H

#include "l3_block/order/order.h"

/* Adds an item to the end of the queue. */
void mls_order_enqueue(struct mls_order *order, struct mls_item *item);

/* The fiber for batches that could not be placed on arrival. It takes the struct mls_order. */
void mls_placer_main(void *order);

#endif
