/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Defragmentation: writing live blocks anew in logical order, into whole segments that the cleaner
 * supplies. What is in order already stays. It goes over the whole volume when asked to, and while
 * the volume is quiet over the regions that common/scatter.h finds due. On the writer thread.
 */

#ifndef MLS_BLOCK_DEFRAG_H
#define MLS_BLOCK_DEFRAG_H

#include "l3_block/clean/give_way.h"
#include "l3_block/clean/probe.h"
#include "l3_block/common/scatter.h"
#include "l3_block/order/order.h"

/* Zero it, and set the first two. */
struct mls_defrag {
	struct mls_order *order;
	/* NULL if nothing is to be done unasked. */
	struct mls_scatter *scatter;

	/* Of the latest pass that was asked for. */
	enum mls_work_status status;
	uint64_t position;
	uint32_t rate_mib;
	/* The pass under way is to end; another is to begin. */
	bool stop;
	bool start;
	/* Asked for or not. */
	uint64_t moved_blocks;

	/* For unasked passes. Until that time, the costs are taken to show that order pays. */
	struct mls_give_way way;
	struct mls_costs costs;
	uint64_t costs_hold_until_ns;
};

/* Starts a pass, or changes the rate of the one under way: 0 or -EROFS. Neither call waits. */
int mls_defrag_start(struct mls_defrag *defrag, uint32_t rate_mib);
void mls_defrag_stop(struct mls_defrag *defrag);

static inline bool
mls_defrag_is_under_way(const struct mls_defrag *defrag)
{
	return defrag->status == MLS_WORK_RUNNING || defrag->status == MLS_WORK_WAITING;
}

/* Its fiber, which takes the struct mls_defrag. */
void mls_defrag_main(void *defrag);

#endif
