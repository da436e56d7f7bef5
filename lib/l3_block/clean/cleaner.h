/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The cleaner, which makes whole free segments. Writes never depend on it, since they can go into
 * gaps. It keeps up the supply of order/supply.h while that is wanted. Apart from that it *tidies*
 * while the volume is quiet, so that the next burst of writes finds free segments.
 */

#ifndef MLS_BLOCK_CLEANER_H
#define MLS_BLOCK_CLEANER_H

#include "l3_block/order/order.h"

/* Zero it, and set the pointers and flags. */
struct mls_cleaner {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_commit *commit;
	struct mls_maintenance *maintenance;
	struct mls_order *order;
	/* Whether to tidy, and whether to unmap free ones on the base. */
	bool tidies;
	bool unmaps_base;

	/* For mls_victim_best. */
	uint32_t cursor;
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
