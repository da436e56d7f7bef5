/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The write path of a channel. The writes of one round of submissions are encrypted straight into
 * the write buffer, and acknowledged unless they must wait. Unmaps and flushes take their place in
 * the same order, so the writer sees all three as they were submitted.
 */

#ifndef MLS_BLOCK_WRITE_H
#define MLS_BLOCK_WRITE_H

#include "l3_block/io/request.h"

/*
 * Queues a flush, or a write or unmap of whole blocks that was checked. With `expected`, a write of
 * one block ends with -EAGAIN unless the block still has that record.
 */
void mls_change_start(struct mls_request *request, const struct mls_record *expected, bool commits);

/* Serves the queue for one round. Hosts' callbacks run last, and may close the channel. */
void mls_changes_dispatch(struct mls_channel *channel);

#endif
