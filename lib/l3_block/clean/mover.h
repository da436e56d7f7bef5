/* SPDX-License-Identifier: BSD-3-Clause */

/* One fiber's background work on live blocks: each is read, checked, and perhaps written anew. */

#ifndef MLS_BLOCK_MOVER_H
#define MLS_BLOCK_MOVER_H

#include "l3_block/blocks.h"

enum mls_move {
	/* Only check the block. */
	MLS_MOVE_CHECK,
	/* Write its ciphertext elsewhere, if it is still at `from`. */
	MLS_MOVE_CLEAN,
	/* Encrypt it anew if its key is retiring. If it fails its check, mark it as lost. */
	MLS_MOVE_REKEY,
};

struct mls_candidate {
	mls_lba lba;
	mls_hba from;
};

struct mls_mover;

/* NULL if memory is short. */
struct mls_mover *mls_mover_create(struct mls_blocks *blocks, enum mls_move move);
void mls_mover_destroy(struct mls_mover *mover);

/*
 * Deals with the first candidates of a list, and returns how many, or an errno. `*handled` is set
 * to the blocks that it checked or moved. A write of the same address meanwhile wins. Waits.
 */
int mls_mover_run(struct mls_mover *mover, const struct mls_candidate *candidates, size_t count,
		  uint32_t *handled);

#endif
