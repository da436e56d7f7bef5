/* SPDX-License-Identifier: BSD-3-Clause */

/* Where on the base a log, or its parity, lies. */

#ifndef MLS_LOGSTORE_EXTENTS_H
#define MLS_LOGSTORE_EXTENTS_H

#include "base/util.h"

/* Adjacent blocks of the base, and where in their log they come. */
struct mls_extent {
	uint64_t start;
	uint64_t blocks;
	uint64_t position;
};

/* Extents laid end to end. The owner frees `list`. */
struct mls_extents {
	struct mls_extent *list;
	uint32_t count;
	uint64_t blocks;
};

/* Numbers the positions of the list, and adds up its blocks. */
void mls_extents_number(struct mls_extents *extents);

/* Returns 0 or -ENOMEM. */
int mls_extents_copy(struct mls_extents *copy, const struct mls_extents *extents);

/* The address of a position. `*run` is cut to the blocks that follow it on the base. */
uint64_t mls_extents_address(const struct mls_extents *extents, uint64_t position, uint64_t *run);

#endif
