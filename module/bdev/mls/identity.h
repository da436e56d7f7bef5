/* SPDX-License-Identifier: BSD-3-Clause */

/* Two steps of an open, which refuse a name or UUID that is taken before anything is written. */

#ifndef VBDEV_MLS_IDENTITY_H
#define VBDEV_MLS_IDENTITY_H

#include "volume.h"

/* On the writer: finds the UUID that the volume will have, and calls `done` with the volume. */
void vbdev_mls_identity_read(struct vbdev_mls *volume, mls_done_fn done);

/* Then on the app thread. Returns 0, or -EEXIST and sets the volume's error. */
int vbdev_mls_identity_reserve(struct vbdev_mls *volume);

#endif
