/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A queue that believes a flush only after reading back what it covers. A remote base can lose
 * its volatile cache and report no error; this turns that into a failed flush. That flush, and
 * every one after it, ends with -EILSEQ.
 *
 * It guards against accidents only. A hostile base can answer from a copy and then drop it, so
 * nothing is lost by taking the digests from buffers that the base can change.
 *
 * All writes, unmaps and flushes of the volume must pass through the one queue, on one thread.
 */

#ifndef MLS_READBACK_H
#define MLS_READBACK_H

#include "mls/device.h"

/* Returns NULL if memory is short. If the device cannot flush, a flush only reads back. */
struct mls_device_queue *mls_readback_create(struct mls_device *device,
					     struct mls_device_queue *base);

/* No request may be in flight. The queue does no I/O of its own except while it holds one. */
void mls_readback_destroy(struct mls_device_queue *queue);

#endif
