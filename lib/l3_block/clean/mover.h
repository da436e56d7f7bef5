/* SPDX-License-Identifier: BSD-3-Clause */

/* One fiber's background work on live blocks: each is read, checked, and perhaps written anew. */

#ifndef MLS_BLOCK_MOVER_H
#define MLS_BLOCK_MOVER_H

#include "l3_block/order/order.h"

struct mls_candidate {
	mls_lba lba;
	/* For MLS_MOVE_CLEAN: the block is moved only if it is still here. */
	mls_hba from;
};

struct mls_mover;

/* NULL if memory is short. */
struct mls_mover *mls_mover_create(struct mls_order *order, enum mls_move move);
void mls_mover_destroy(struct mls_mover *mover);

/*
 * Deals with the first candidates of a list, and returns how many, or an errno. `*handled` is set
 * to the blocks that it checked or moved. A write of the same address meanwhile wins. Waits.
 */
int mls_mover_run(struct mls_mover *mover, const struct mls_candidate *candidates, size_t count,
		  uint32_t *handled);

#endif
