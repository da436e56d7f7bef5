/* SPDX-License-Identifier: BSD-3-Clause */

/* What a base holds: which header is the true one, and its last commit. Only a format writes. */

#ifndef MLS_VOLUME_MOUNT_H
#define MLS_VOLUME_MOUNT_H

#include "volume/volume.h"

/* Finds the header and the last commit, or formats; and sets up the layers. */
int mls_volume_mount(struct mls_volume *volume, struct mls_error *error);

#endif
