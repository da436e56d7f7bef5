/* SPDX-License-Identifier: BSD-3-Clause */

/* One fiber's background work on live blocks: each is read, checked, and perhaps written anew. */

#ifndef MLS_BLOCK_MOVER_H
#define MLS_BLOCK_MOVER_H

#include "l3_block/order/order.h"

/* What to do with a block, once it has been read and checked. One that fails stays as it is. */
enum mls_move {
	MLS_MOVE_CHECK,
	/* Encrypt it anew if its key is retiring. */
	MLS_MOVE_REKEY,
	/* The exception, on the operator's word: mark a block that fails as lost. */
	MLS_MOVE_GIVE_UP,
};

struct mls_moved {
	struct mls_progress progress;
	/* The blocks that failed, in the candidates' order. */
	mls_lba failures[MLS_BATCH_BLOCKS];
};

struct mls_mover;

/* NULL if memory is short. */
struct mls_mover *mls_mover_create(struct mls_order *order, enum mls_move move);
void mls_mover_destroy(struct mls_mover *mover);

/*
 * Deals with the first candidates of a list, and returns how many, or an errno. A write of the same
 * address meanwhile wins. Waits.
 */
int mls_mover_run(struct mls_mover *mover, const mls_lba *candidates, size_t count,
		  struct mls_moved *moved);

#endif
