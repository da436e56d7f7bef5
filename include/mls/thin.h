/* SPDX-License-Identifier: BSD-3-Clause */

/* A thin base: one that takes its storage from a pool as it is written, and can run out. */

#ifndef MLS_THIN_H
#define MLS_THIN_H

#include "mls/types.h"

/* 4 GiB. */
#define MLS_MAX_THIN_UNIT_BLOCKS (UINT32_C(1) << 20)

/* Implemented by the host, usually inside a larger structure. */
struct mls_thin_base {
	/* The base takes and gives back storage in aligned runs of so many blocks: 1 or more. */
	uint32_t unit_blocks;
	/*
	 * Gives storage to a range without changing what it holds, as fallocate does. Returns 0 or
	 * an errno; on the writer thread. If it is NULL, a write to one block must do that for its
	 * whole unit.
	 */
	int (*allocate)(struct mls_thin_base *base, uint64_t block, uint64_t count);
};

#endif
