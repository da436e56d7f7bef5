/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping background work to a rate. */

#ifndef MLS_BASE_PACE_H
#define MLS_BASE_PACE_H

#include "base/fiber.h"

/* Zero it to start. */
struct mls_pace {
	/* When the work done so far is paid for. */
	uint64_t due_ns;
};

/* Notes work that was done. A rate of 0 is no limit. Time spent idle earns little credit. */
static inline void
mls_pace_add(struct mls_pace *pace, uint32_t rate_mib, uint64_t blocks)
{
	uint64_t now = mls_fiber_now();

	if (rate_mib == 0) {
		pace->due_ns = 0;
		return;
	}
	pace->due_ns = mls_max(pace->due_ns, now - mls_min(now, 20 * MLS_MS)) +
		       blocks * (MLS_SECOND * MLS_BLOCK_SIZE / MLS_MIB) / rate_mib;
}

/* Waits, for the event at most, if the work is ahead of its rate. Returns whether it did. */
static inline bool
mls_pace_wait(const struct mls_pace *pace, struct mls_event *event)
{
	if (mls_fiber_now() >= pace->due_ns) {
		return false;
	}
	mls_event_wait_until(event, pace->due_ns);
	return true;
}

#endif
