/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The read path. A request is cut into pieces. Blocks that are in the write buffer are decrypted
 * from there. The rest are looked up, read into the piece's own buffer in as few requests as their
 * places allow, and decrypted from there into the host's.
 *
 * A read in flight pins nothing, so a thread that stops polling holds nobody up. Its blocks may be
 * freed and written over meanwhile. Their tags show that, and the writer thread then reads them
 * anew.
 */

#ifndef MLS_BLOCK_READ_H
#define MLS_BLOCK_READ_H

#include "l3_block/io/request.h"

/* Queues a read that was checked. `found`, if not NULL, gets the record of its first block. */
void mls_read_start(struct mls_request *request, struct mls_record *found);

/* Serves the queue as far as the pools allow. */
void mls_reads_dispatch(struct mls_channel *channel);
void mls_reads_free(struct mls_channel *channel);

#endif
