/* SPDX-License-Identifier: BSD-3-Clause */

/* What the engine needs from SPDK: a clock, a log, and a POSIX thread for calls that block. */

#ifndef VBDEV_MLS_EXECUTOR_H
#define VBDEV_MLS_EXECUTOR_H

#include <pthread.h>
#include <semaphore.h>

#include "mls/executor.h"

/* One per volume, so that an anchor that hangs holds up no other volume. */
struct vbdev_mls_executor {
	struct mls_executor executor;
	/* Starts each log line. */
	const char *name;
	bool started;
	pthread_t thread;
	sem_t ready;
	/* What the thread runs next; NULL ends it. */
	struct mls_task *task;
};

/* Once, when SPDK's environment is up. */
void vbdev_mls_clock_init(void);
uint64_t vbdev_mls_now_ns(void);
/* `ticks` is an earlier value of spdk_get_ticks. */
uint64_t vbdev_mls_ns_since(uint64_t ticks);

/*
 * Like pthread_create, but the thread does not inherit the reactor's core. 0 or a negative errno.
 */
int vbdev_mls_spawn_unpinned(pthread_t *thread, void *(*run)(void *arg), void *arg);

int vbdev_mls_executor_start(struct vbdev_mls_executor *executor, const char *name);
/* The volume must be closed. Does nothing unless started. */
void vbdev_mls_executor_stop(struct vbdev_mls_executor *executor);

#endif
