/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The engine's device queue on SPDK: one thread's I/O channel to the base.
 *
 * Requests that find no spdk_bdev_io wait in order. A worker's queue waits on SPDK for one, since
 * its thread has a cache that nobody else drains. A host's thread cannot: the host's own requests
 * may hold every one, and they wait for us. So its queue, when it has nothing in flight, relays a
 * request through the writer's.
 */

#ifndef VBDEV_MLS_QUEUE_H
#define VBDEV_MLS_QUEUE_H

#include "mls/volume.h"

#include "base.h"

struct vbdev_mls_request_list {
	struct mls_device_request *head;
	struct mls_device_request *tail;
};

struct vbdev_mls_queue {
	struct mls_device_queue queue;
	struct spdk_bdev_desc *desc;
	/* NULL unless open. */
	struct spdk_io_channel *channel;
	unsigned shift;
	unsigned in_flight;
	bool submitting;
	struct vbdev_mls_request_list waiting;

	struct mls_thread *thread;
	struct spdk_bdev_io_wait_entry wait_entry;
	/* Requests that ended inside `submit`, and the task that reports them. */
	struct vbdev_mls_request_list ended;
	struct mls_task report;

	struct {
		/* NULL in a worker's queue. */
		struct vbdev_mls_queue *through;
		struct mls_device_request copy;
		struct mls_task task;
		int status;
	} relay;
	/*
	 * The bdev layer splits a request of more blocks than `above`, and the parts need
	 * spdk_bdev_ios too. So such requests must leave one of those that the thread has to
	 * itself.
	 */
	struct {
		uint32_t above;
		uint32_t left;
		bool awaited;
	} splits;
};

/*
 * All on the SPDK thread that polls `thread`. Opening fails if SPDK gives no channel. With no
 * `base` the queue stays closed, and only its port's thread is of use. With no `thread` it has no
 * port and no relay, and may outlive the engine.
 */
int vbdev_mls_queue_open(struct vbdev_mls_queue *queue, const struct vbdev_mls_base *base,
			 struct mls_thread *thread, struct vbdev_mls_queue *relay);
/* Every request must have ended. Does nothing unless open. */
void vbdev_mls_queue_close(struct vbdev_mls_queue *queue);
/* Returns whether it is closed now. */
bool vbdev_mls_queue_close_if_idle(struct vbdev_mls_queue *queue);
/* Words a failure to open one, and returns -ENOMEM. */
int vbdev_mls_queue_error(const char *base_name, struct mls_error *error);

static inline struct mls_port
vbdev_mls_queue_port(struct vbdev_mls_queue *queue)
{
	return (struct mls_port){.thread = queue->thread, .queue = &queue->queue};
}

#endif
