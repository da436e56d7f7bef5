/* SPDX-License-Identifier: BSD-3-Clause */

/* A device queue whose requests end only when its thread is polled, as in SPDK. */

#ifndef SIM_POLLED_QUEUE_H
#define SIM_POLLED_QUEUE_H

#include "mls/device.h"
#include "mls/executor.h"

struct sim_polled_queue {
	struct mls_device_queue queue;
	struct mls_device_queue *below;
	struct mls_thread *thread;
};

void sim_polled_queue_init(struct sim_polled_queue *queue, struct mls_device_queue *below,
			   struct mls_thread *thread);

#endif
