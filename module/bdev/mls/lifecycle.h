/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Opening and closing one volume, from the app thread. Each ends with a call of the volume's
 * owner: `opened` or `closed`.
 */

#ifndef VBDEV_MLS_LIFECYCLE_H
#define VBDEV_MLS_LIFECYCLE_H

#include "volume.h"

/* Claims the base before it returns, and opens the volume later. */
void vbdev_mls_open(struct vbdev_mls *volume);
/* Closes a volume that is open or opening, once its users have closed its bdev. */
void vbdev_mls_close(struct vbdev_mls *volume);
/* All that the engine needs to know to open the volume. */
struct mls_volume_params vbdev_mls_params(struct vbdev_mls *volume);

#endif
