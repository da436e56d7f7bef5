/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The write path of a channel. Whole blocks are encrypted straight into a batch, which goes to the
 * writer thread when it is full or the round of submissions is over. Unmaps and flushes go the same
 * way, so the writer sees all three as they were submitted.
 */

#ifndef MLS_BLOCK_WRITE_H
#define MLS_BLOCK_WRITE_H

#include "l3_block/io/request.h"

/*
 * Starts a flush, or a write or unmap of whole blocks that was checked. With `expected`, a write of
 * one block ends with -EAGAIN unless the block still has that record.
 */
void mls_change_start(struct mls_request *request, struct mls_record *expected, bool commits);

/* Serves the queue as far as the pool allows. */
void mls_changes_dispatch(struct mls_channel *channel);
/* Sends the open batch on its way. */
void mls_changes_seal(struct mls_channel *channel);
void mls_changes_free(struct mls_channel *channel);

#endif
