/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The read path. A request is cut into pieces. Each is looked up, read into a buffer of its own in
 * as few requests as its blocks' places allow, and decrypted from there into the host's buffer.
 */

#ifndef MLS_BLOCK_READ_H
#define MLS_BLOCK_READ_H

#include "l3_block/io/request.h"

/* Queues a read that was checked. `expected`, if not NULL, gets the record of its first block. */
void mls_read_start(struct mls_request *request, struct mls_record *expected);

/* Serves the queue as far as the pools allow. */
void mls_reads_dispatch(struct mls_channel *channel);
void mls_reads_free(struct mls_channel *channel);

#endif
