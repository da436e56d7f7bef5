/* SPDX-License-Identifier: BSD-3-Clause */

/* Two steps of an open, which refuse a name or UUID that is taken before anything is written. */

#ifndef VBDEV_MLS_IDENTITY_H
#define VBDEV_MLS_IDENTITY_H

#include "volume.h"

/* On the writer: finds the UUIDs that the volume may have, and calls `done` with the volume. */
void vbdev_mls_identity_read(struct vbdev_mls *volume, mls_done_fn done);

/* Then on the app thread: reserves the next. Returns 0, or -EEXIST and sets the volume's error. */
int vbdev_mls_identity_reserve(struct vbdev_mls *volume);

/* For a mirror, which reserves its UUID once the engine has found it: mls_mirror_params.approve. */
void vbdev_mls_identity_approve(void *volume, struct mls_approval *approval);

/* The UUID that the engine must insist on, or NULL. */
const struct spdk_uuid *vbdev_mls_identity_required(const struct vbdev_mls_identity *identity);
/* Whether another can be reserved, if the engine refuses that one. */
bool vbdev_mls_identity_has_another(const struct vbdev_mls_identity *identity);

#endif
