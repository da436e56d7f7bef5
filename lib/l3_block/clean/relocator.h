/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Moving live blocks to new places as they are, with several reads and writes in flight. A block is
 * checked on the way, and one that fails stays where it is. Blocks keep the order in which they are
 * given. A write of the same address meanwhile wins. One fiber at a time uses a relocator.
 */

#ifndef MLS_BLOCK_RELOCATOR_H
#define MLS_BLOCK_RELOCATOR_H

#include "l3_block/order/order.h"

struct mls_candidate {
	mls_lba lba;
	/* Unless the head is MLS_HEAD_DEFRAG, the block is moved only if it is still here. */
	mls_hba from;
};

struct mls_relocation {
	enum mls_head head;
	/* Called before each batch is written. It may wait. An errno ends the relocation. */
	int (*admit)(struct mls_relocation *relocation, uint32_t blocks);
	/* Adds up the blocks that were moved, and those that could not be read. */
	uint64_t moved;
	uint64_t failed;
};

struct mls_relocator;

/* NULL if memory is short. */
struct mls_relocator *mls_relocator_create(struct mls_order *order,
					   struct mls_relocation *relocation);
/* It must be finished. `relocator` may be NULL. */
void mls_relocator_destroy(struct mls_relocator *relocator);

/* Starts on the first candidates of a list, and returns how many, or an errno. Waits. */
int mls_relocator_add(struct mls_relocator *relocator, const struct mls_candidate *candidates,
		      size_t count);

/* Waits until nothing is in flight. Returns the first error since the last call, or 0. */
int mls_relocator_finish(struct mls_relocator *relocator);

#endif
