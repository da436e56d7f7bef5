/* SPDX-License-Identifier: BSD-3-Clause */

/* Indexing the items in their order, a batch once the base has it, and acknowledging them. */

#ifndef MLS_BLOCK_APPLY_H
#define MLS_BLOCK_APPLY_H

#include "l3_block/order/order.h"

/* The fiber that does it. It takes the struct mls_order. */
void mls_applier_main(void *order);

#endif
