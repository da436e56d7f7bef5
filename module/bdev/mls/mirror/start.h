/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a plain volume a mirror of one member, its base, while it serves. */

#ifndef VBDEV_MLS_MIRROR_START_H
#define VBDEV_MLS_MIRROR_START_H

#include "volume.h"

/* Starts and ends on the app thread. The caller keeps the volume from closing until then. */
void vbdev_mls_mirror_start(struct vbdev_mls *volume, struct mls_call *call);

#endif
