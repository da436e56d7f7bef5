/* SPDX-License-Identifier: BSD-3-Clause */

/* Whether a volume's bases are thin, and how they take their storage. */

#ifndef VBDEV_MLS_THIN_H
#define VBDEV_MLS_THIN_H

#include "volume.h"

/* Sets `volume->thin`, once the bases are claimed. On the app thread. */
void vbdev_mls_thin_examine(struct vbdev_mls *volume);

#endif
