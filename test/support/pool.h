/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes a simulated base thin. Its units take storage from a pool when they are first written, and
 * give it back only to an unmap that covers them whole. With the pool empty, such a write gets -EIO
 * as from an lvol. Only zeroes may be written where there is no storage: all else ends the run.
 */

#ifndef SIM_POOL_H
#define SIM_POOL_H

#include "support/volume.h"

struct sim_pool {
	struct mls_thin_base base;
	struct mls_device_queue queue;
	struct sim_device *device;
	/* In blocks. `capacity` is SIM_FOREVER at first, and may be changed at any time. */
	uint64_t capacity;
	uint64_t used;
	/* The most that was used; the caller may reset it. */
	uint64_t peak;
	/* A neighbour takes whatever is given back. */
	bool greedy;
	/* The volume is about to crash, so nothing counts until the device has its next image. */
	bool crashing;
	uint64_t seen_loads;

	uint32_t unit_blocks;
	bool *has_storage;
	uint64_t units;
};

/*
 * Puts the pool under a volume that is closed, on a base that may grow to `most_blocks`. A `file`
 * has storage block by block and offers `allocate`; the engine is told `unit_blocks` either way.
 */
void sim_pool_init(struct sim_pool *pool, struct sim_volume *v, uint32_t unit_blocks, bool file,
		   uint64_t most_blocks);
void sim_pool_fini(struct sim_pool *pool);

#endif
