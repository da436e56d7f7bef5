/* SPDX-License-Identifier: BSD-3-Clause */

/* What the cleaner's fiber (cleaner.h) and its sessions (session.h) share. */

#ifndef MLS_BLOCK_CLEANING_H
#define MLS_BLOCK_CLEANING_H

#include "l3_block/clean/give_way.h"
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
	struct mls_give_way way;
	struct {
		uint64_t cleaned_segments;
		uint64_t moved_blocks;
		enum mls_work_status status;
	} stats;
};

#endif
