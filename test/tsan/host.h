/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A host on real threads, with a base in plain memory. The base takes no lock, so ThreadSanitizer
 * also reports a block that is written or unmapped while another thread's read may be using it.
 */

#ifndef TSAN_HOST_H
#define TSAN_HOST_H

#include "mls/posix.h"

#include <pthread.h>
#include <stdatomic.h>

struct host_base {
	struct mls_device device;
	uint8_t *bytes;
	/* May be raised up to what the base was made with. */
	_Atomic uint64_t blocks;
};

/* A thread and its queue to the base. */
struct host_core {
	struct mls_loop *loop;
	struct mls_port port;

	struct host_base *base;
	struct mls_device_queue queue;
	struct mls_device_request *waiting;
	struct mls_task serve;
	pthread_t thread;
	atomic_bool stopping;
};

void host_base_init(struct host_base *base, uint64_t blocks);
void host_base_fini(struct host_base *base);

/* The caller polls the core, or has host_core_start make a thread that does. */
void host_core_init(struct host_core *core, struct host_base *base);
void host_core_start(struct host_core *core);
void host_core_stop(struct host_core *core);
void host_core_fini(struct host_core *core);

#endif
