/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From a batch's arrival until the base has it. The writer thread gives the blocks their places.
 * The core that encrypted them writes them, since it has them in its cache and a queue of its own.
 */

#ifndef MLS_BLOCK_PLACE_H
#define MLS_BLOCK_PLACE_H

#include "l3_block/order/order.h"

/* From any thread. One sender's items keep their order. */
void mls_order_submit(struct mls_order *order, struct mls_item *item);

/* The fiber for batches that could not be placed on arrival. It takes the struct mls_order. */
void mls_placer_main(void *order);

#endif
