/* SPDX-License-Identifier: BSD-3-Clause */

/* A fetch's way to the other copies of a mirror. */

#ifndef MLS_BLOCK_MEND_H
#define MLS_BLOCK_MEND_H

#include "l3_block/data/fetch.h"

/*
 * In place of mls_fetch_start, or after it: reads every copy of the blocks in `mask`, repairs the
 * bad ones, and leaves a sound one in the buffer if there is any. The blocks must be pinned. Waits,
 * on the writer thread. Returns the mask of those that have no sound copy.
 */
uint64_t mls_fetch_mend(struct mls_fetch *fetch, uint64_t mask, struct mls_keys *keys);

#endif
