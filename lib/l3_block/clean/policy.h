/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * `placement: auto`. While hosts write and free segments are few, it measures the base every second
 * or two. It works out what a block would cost there in the gaps of the emptiest segments, and what
 * it would cost to clean them first, and asks for the supply of segments if that is less.
 */

#ifndef MLS_BLOCK_POLICY_H
#define MLS_BLOCK_POLICY_H

#include "l3_block/clean/probe.h"
#include "l3_block/order/order.h"
#include "mls/placement.h"

/* Zero it, and set the first two. */
struct mls_policy {
	struct mls_order *order;
	/* Otherwise the placement is fixed, and the fiber ends at once. */
	bool chooses;
	struct mls_costs costs;
};

/* Its fiber, which takes the struct mls_policy. */
void mls_policy_main(void *policy);

#endif
