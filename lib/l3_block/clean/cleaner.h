/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The greedy cleaner. Writes never depend on it, since they can go into gaps. It makes whole free
 * segments where that pays: when the volume is quiet, or when a segment is so nearly empty that
 * moving its blocks takes fewer requests than writing around them.
 */

#ifndef MLS_BLOCK_CLEANER_H
#define MLS_BLOCK_CLEANER_H

#include "l3_block/order/order.h"

/* Zero it, and set all but the stats. */
struct mls_cleaner {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_commit *commit;
	struct mls_maintenance *maintenance;
	struct mls_order *order;
	/* Whether to empty segments at all, and whether to unmap free ones on the base. */
	bool moves_blocks;
	bool unmaps_base;

	struct {
		uint64_t cleaned_segments;
		uint64_t moved_blocks;
		enum mls_work_status status;
	} stats;
};

/* Its fiber, which takes the struct mls_cleaner. */
void mls_cleaner_main(void *cleaner);

/* Unmaps on the base the segments that fell free. Waits. */
void mls_cleaner_unmap_base(struct mls_cleaner *cleaner);

#endif
