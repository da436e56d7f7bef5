/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLS_VOLUME_MOUNT_MIRROR_H
#define MLS_VOLUME_MOUNT_MIRROR_H

#include "volume/volume.h"

/* Sends all of the volume's requests through its mirror from now on. */
void mls_volume_use_mirror(struct mls_volume *volume);

/* As mls_volume_mount, for a volume that is opened with members. */
int mls_volume_mount_mirror(struct mls_volume *volume, struct mls_error *error);

#endif
