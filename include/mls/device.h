/* SPDX-License-Identifier: BSD-3-Clause */

/* The untrusted base, as the engine sees it: asynchronous, in blocks of MLS_BLOCK_SIZE. */

#ifndef MLS_DEVICE_H
#define MLS_DEVICE_H

#include "mls/types.h"

/* The largest read or write that the engine submits. */
#define MLS_DEVICE_MAX_BLOCKS 64u

enum mls_device_op {
	MLS_DEVICE_READ,
	MLS_DEVICE_WRITE,
	/* Makes durable every write completed so far, on any queue. `block` and `count` are 0. */
	MLS_DEVICE_FLUSH,
	MLS_DEVICE_UNMAP,
};

struct mls_device_request {
	enum mls_device_op op;
	uint32_t count;
	uint64_t block;
	/* Inside memory from mls_device.alloc, aligned to a block. Never holds plaintext. */
	void *buf;
	/* Called once, on the thread that submitted, and not from inside `submit`. */
	void (*done)(struct mls_device_request *request, int status);
	void *arg;
	/* The device's to use while it has the request. */
	struct mls_device_request *next;
	void *device_data;
};

/* One thread's way to the device. It takes any number of requests, and ends each in the end. */
struct mls_device_queue {
	void (*submit)(struct mls_device_queue *queue, struct mls_device_request *request);
};

/* Implemented by the host, usually inside a larger structure. Called from any thread. */
struct mls_device {
	/* The size now. Asked at open and by mls_volume_grow. */
	uint64_t (*block_count)(struct mls_device *device);
	/*
	 * Memory fit for I/O, aligned to a block; NULL if there is none. The base may read and
	 * change it at any time, but must not reach the rest of the process's memory.
	 */
	void *(*alloc)(struct mls_device *device, size_t len);
	void (*free)(struct mls_device *device, void *buf);
	/* If false, a write is taken to be durable when it completes. */
	bool can_flush;
	bool can_unmap;
};

#endif
