/* SPDX-License-Identifier: BSD-3-Clause */

/* The base bdev of a volume: claimed, checked, and offered to the engine as its device. */

#ifndef VBDEV_MLS_BASE_H
#define VBDEV_MLS_BASE_H

#include "spdk/bdev_module.h"

#include "mls/device.h"

/* The lvol module keeps a new bdev open for a few messages after its examination has ended. */
#define VBDEV_MLS_CLAIM_ATTEMPTS 10
#define VBDEV_MLS_CLAIM_RETRY_US 10000

struct vbdev_mls_base {
	struct mls_device device;
	/* NULL unless open. */
	struct spdk_bdev_desc *desc;
	struct spdk_bdev *bdev;
	/* An engine block is 1 << shift blocks of the base. */
	unsigned shift;
	/* Holds the lock on the file behind the base, or is -1. */
	int lock_fd;
};

/*
 * Both on the app thread. A failed open leaves nothing to close; closing again does nothing. A base
 * in use gives -EBUSY, or -EAGAIN if its user may be about to let go.
 */
int vbdev_mls_base_open(struct vbdev_mls_base *base, struct spdk_bdev_module *module,
			const char *name, bool read_only, spdk_bdev_event_cb_t on_event, void *arg,
			struct mls_error *error);
void vbdev_mls_base_close(struct vbdev_mls_base *base);

#endif
