/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writes and unmaps that cover part of a block. Such a block is read, changed, and written on the
 * condition that it still has the record that the read found; if another write came between, all of
 * that is done again. That serialises it with every other write to the block, from any core. On one
 * channel, changes to the same block take turns instead of spoiling each other's work.
 */

#ifndef MLS_BLOCK_SPLIT_H
#define MLS_BLOCK_SPLIT_H

#include "l3_block/io/request.h"

/* Serves the queue `unaligned` as far as the pool allows. */
void mls_splits_dispatch(struct mls_channel *channel);
void mls_splits_free(struct mls_channel *channel);

#endif
