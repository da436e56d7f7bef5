/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs the tasks and timers of an engine thread (an mls_thread) on an SPDK thread. In polled mode
 * that is one poller. In interrupt mode the SPDK thread sleeps until a task arrives or a timer is
 * due.
 */

#ifndef VBDEV_MLS_POLLER_H
#define VBDEV_MLS_POLLER_H

#include <stdatomic.h>

#include "spdk/thread.h"

#include "mls/executor.h"

struct vbdev_mls_poller {
	/* NULL until started. */
	struct mls_thread *thread;
	struct spdk_poller *spdk_poller;

	/* The rest serves interrupt mode, where a scheduler may still switch to polling. */
	atomic_bool sleeps;
	int wake_fd;
	int timer_fd;
	struct spdk_interrupt *wake_interrupt;
	struct spdk_interrupt *timer_interrupt;
	/* What the timer is set to; 0 if it is not. */
	uint64_t timer_due;
};

/* Both on the SPDK thread that is to run it, outside the poller's own poll. */
int vbdev_mls_poller_start(struct vbdev_mls_poller *poller, struct mls_executor *executor,
			   const char *name);
void vbdev_mls_poller_stop(struct vbdev_mls_poller *poller);

#endif
