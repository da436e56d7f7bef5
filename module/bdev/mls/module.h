/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev module: it creates and deletes volumes, and opens each when its base appears. */

#ifndef VBDEV_MLS_MODULE_H
#define VBDEV_MLS_MODULE_H

#include "volume.h"

/*
 * Takes over `config` and `key`. Unless this fails, `creator` is called later. On the app thread.
 */
int vbdev_mls_create(struct vbdev_mls_config *config, struct mls_key *key,
		     struct vbdev_mls_waiter creator, struct mls_error *error);
/*
 * Unless this fails, `waiter` is called, perhaps at once, when the volume is open, is refused or
 * turns out to have no base. On the app thread.
 */
int vbdev_mls_wait(struct vbdev_mls *volume, struct vbdev_mls_waiter waiter,
		   struct mls_error *error);
/* Unless this fails, `deleter` is called, perhaps at once. On the app thread. */
int vbdev_mls_delete(struct vbdev_mls *volume, struct vbdev_mls_waiter deleter,
		     struct mls_error *error);

#endif
