/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev that hosts see: its geometry, what it supports and how it describes itself. */

#ifndef VBDEV_MLS_BDEV_H
#define VBDEV_MLS_BDEV_H

#include "volume.h"

/*
 * On the app thread. `destruct` must lead to spdk_bdev_destruct_done. A failure sets the volume's
 * error.
 */
int vbdev_mls_bdev_register(struct vbdev_mls *volume, void (*destruct)(struct vbdev_mls *volume));

#endif
