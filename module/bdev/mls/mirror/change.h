/* SPDX-License-Identifier: BSD-3-Clause */

/* Members that are added, removed, lost and found while a volume is open. On the app thread. */

#ifndef VBDEV_MLS_MIRROR_CHANGE_H
#define VBDEV_MLS_MIRROR_CHANGE_H

#include "volume.h"

enum vbdev_mls_change_kind {
	VBDEV_MLS_ADD_MEMBER,
	VBDEV_MLS_REMOVE_MEMBER,
};

/* `error` is set if the status is not 0. */
typedef void (*vbdev_mls_change_fn)(void *arg, int status, const struct mls_error *error);

/* Changes take turns. `done` may be called at once. */
void vbdev_mls_mirror_change(struct vbdev_mls *volume, enum vbdev_mls_change_kind kind,
			     const char *name, bool force, vbdev_mls_change_fn done, void *arg);

/* The member's bdev is being removed. If the volume cannot go on without it, its owner is told. */
void vbdev_mls_mirror_lose(struct vbdev_mls_member *member);

/* Claims the members that have appeared, for an open to come or to take them back. */
void vbdev_mls_mirror_look(struct vbdev_mls *volume);

/* Tells an open volume's engine of the members that have gone, and those that were claimed. */
void vbdev_mls_mirror_update(struct vbdev_mls *volume);

#endif
