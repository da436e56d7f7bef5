/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A second try at blocks that a fetch could not open: read again, or from a mirror's other copies.
 */

#ifndef MLS_BLOCK_MEND_H
#define MLS_BLOCK_MEND_H

#include "l3_block/data/fetch.h"

/*
 * In place of mls_fetch_start, or after it: reads every copy of the blocks in `mask`, repairs the
 * bad ones, and leaves a sound one in the buffer if there is any. The blocks must be pinned. Waits,
 * on the writer thread. Returns the mask of those that have no sound copy.
 */
uint64_t mls_fetch_mend(struct mls_fetch *fetch, uint64_t mask, struct mls_keys *keys);

/* How to read a block again. */
struct mls_retry {
	unsigned tries;
	struct mls_cipher *cipher;
	uint8_t *out;
};

/*
 * On the writer thread, after mls_fetch_open gave `status`. Waits. Returns 0 if a retry succeeds,
 * -EIO if the failure says nothing about the block, or else -EBADMSG. With no retries it is a
 * host's read, and that block is listed as damaged.
 */
int mls_fetch_recheck(struct mls_fetch *fetch, uint32_t i, mls_lba lba, int status,
		      struct mls_retry retry);

#endif
