/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps the kernel, mlsctl and other targets off the file behind an aio or uring base. */

#ifndef VBDEV_MLS_IMAGE_LOCK_H
#define VBDEV_MLS_IMAGE_LOCK_H

#include "spdk/bdev_module.h"

#include "mls/types.h"

/*
 * Takes the lock that mlsctl takes, if the bdev is a file or block device of this machine. Sets
 * `*fd` to the descriptor that holds it, or to -1. Returns 0, or -EBUSY if it is held elsewhere.
 * A file further down, such as a member of a raid, is checked and not kept locked.
 */
int vbdev_mls_lock_image(struct spdk_bdev *bdev, bool read_only, int *fd, struct mls_error *error);

#endif
