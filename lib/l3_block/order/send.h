/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a batch that has its places. The writer thread does it, so no other can hold it up. */

#ifndef MLS_BLOCK_SEND_H
#define MLS_BLOCK_SEND_H

#include "l3_block/order/order.h"

/* Starts the writes, or with a `status` other than 0 fails the batch. Sets `written` at the end. */
void mls_batch_send(struct mls_order *order, struct mls_batch *batch, int status);

/*
 * Waits before another try at an acknowledged batch, a little longer each time. Returns false at
 * once for any other batch, after some seconds of tries, or if the volume has failed.
 */
bool mls_batch_retry(struct mls_order *order, struct mls_batch *batch);

/* Writes the blocks that the base refused again, elsewhere if there is room. Waits. */
void mls_batch_resend(struct mls_order *order, struct mls_batch *batch);

#endif
