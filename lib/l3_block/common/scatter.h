/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where hosts' large reads find their blocks scattered. The volume is cut into regions, and each
 * counts the requests that reads would have saved had it been in order. A region is *due* once that
 * is more than putting it in order takes. Any core counts; the rest is for the writer thread.
 */

#ifndef MLS_BLOCK_SCATTER_H
#define MLS_BLOCK_SCATTER_H

#include "l3_block/common/common.h"

#define MLS_SCATTER_REGIONS 4096u

struct mls_scatter {
	struct mls_common *common;
	/* A region has fallen due. The task is on its way while `ringing`, and sets `rung`. */
	struct mls_task bell;
	atomic_bool ringing;
	bool rung;
	_Atomic uint32_t wasted[MLS_SCATTER_REGIONS];
};

/* It must be zeroed. The bell signals progress. */
void mls_scatter_init(struct mls_scatter *scatter, struct mls_common *common);

void mls_scatter_add(struct mls_scatter *scatter, mls_lba lba, uint32_t wasted);

/* A read of so many adjacent blocks took so many requests. */
static inline void
mls_scatter_note(struct mls_scatter *scatter, mls_lba lba, uint32_t blocks, uint32_t requests)
{
	if (requests > 2 && blocks >= 8) {
		mls_scatter_add(scatter, lba, requests - 1);
	}
}

/* The blocks of adjacent regions that are due. False if none is, and then `rung` is cleared. */
bool mls_scatter_find_due(struct mls_scatter *scatter, uint64_t *first, uint64_t *end);

/* These have been dealt with. */
void mls_scatter_forget(struct mls_scatter *scatter, uint64_t first, uint64_t end);

#endif
