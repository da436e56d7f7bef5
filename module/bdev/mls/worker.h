/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The SPDK threads that writers and compactors run on: one per core in use, bound to it and shared
 * by all volumes. Where there are no reactors, as under fio, the app thread serves for all.
 */

#ifndef VBDEV_MLS_WORKER_H
#define VBDEV_MLS_WORKER_H

#include "spdk/queue.h"
#include "spdk/thread.h"

#include "mls/types.h"

/* Stands for the application's main core. */
#define VBDEV_MLS_MAIN_CORE UINT32_MAX

struct vbdev_mls_worker {
	struct spdk_thread *thread;
	uint32_t core;
	/* The app thread's. */
	unsigned users;
	TAILQ_ENTRY(vbdev_mls_worker) link;
};

/* Refuses a core with no reactor. `parameter` names it in messages, here and below. */
int vbdev_mls_worker_check_core(uint32_t core, const char *parameter, struct mls_error *error);

/* On the app thread. Returns NULL if memory is short. */
struct vbdev_mls_worker *vbdev_mls_worker_get(uint32_t core);
void vbdev_mls_worker_put(struct vbdev_mls_worker *worker);

/* On the worker: refuses it if it is not on its core. */
int vbdev_mls_worker_check_pinned(const struct vbdev_mls_worker *worker, const char *parameter,
				  struct mls_error *error);

/* Calls `done` on the app thread once every worker has gone. */
void vbdev_mls_workers_drain(void (*done)(void));

/* False under fio, whose threads are not pinned. */
bool vbdev_mls_has_reactors(void);

#endif
