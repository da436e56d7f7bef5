/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLS_REPLAY_CLOCK_H
#define MLS_REPLAY_CLOCK_H

#include "spdk/stdinc.h"

#include "spdk/util.h"

/*
 * Nanoseconds for which the one reactor has had its CPU. It polls, so on an idle machine this is
 * the time of day. On a busy one the disk and the replay stand still together.
 */
static inline uint64_t
reactor_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * SPDK_SEC_TO_NSEC + now.tv_nsec;
}

#endif
