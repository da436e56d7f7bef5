/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Measuring what requests and bytes cost on the base, with two short bursts of reads: one of single
 * blocks, and one of the largest requests. The measure is the time from a burst's first completion
 * to its last, so neither latency nor a queue in front of the burst counts, only the base's rate.
 *
 * Completions come in bunches if the base enforces its limit in long slices, or if the thread loses
 * its core. One burst then seems too short or too long, but the mean of several is right.
 */

#ifndef MLS_BLOCK_PROBE_H
#define MLS_BLOCK_PROBE_H

#include "base/disk.h"
#include "l3_block/space/segments.h"

/* How long the base is busy with one request. Zero it to start. */
struct mls_costs {
	uint64_t small_ns;
	/* Of MLS_DEVICE_MAX_BLOCKS. It is 0, not measured, if small requests are cheap. */
	uint64_t large_ns;
};

/* Too cheap to be worth saving: moving a block takes a core about a quarter of this time. */
static inline bool
mls_requests_are_cheap(const struct mls_costs *costs)
{
	return costs->small_ns < 10 * MLS_US;
}

/* Whether a large request costs about as much as its blocks would one by one. */
static inline bool
mls_costs_are_by_bytes(const struct mls_costs *costs)
{
	return costs->large_ns > costs->small_ns * MLS_DEVICE_MAX_BLOCKS / 2;
}

/*
 * Sets `costs` to the mean of so many rounds, which read in a segment that is in use and are sized
 * by the last `costs`. Waits. 0, or an errno and no change.
 */
int mls_probe_costs(struct mls_disk *disk, const struct mls_segments *segments, unsigned rounds,
		    struct mls_costs *costs);

#endif
