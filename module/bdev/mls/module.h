/* SPDX-License-Identifier: BSD-3-Clause */

/* The bdev module: it creates and deletes volumes, and opens each when its base appears. */

#ifndef VBDEV_MLS_MODULE_H
#define VBDEV_MLS_MODULE_H

#include "volume.h"

/* Takes over `config`. Unless this fails, `creator` is called later. On the app thread. */
int vbdev_mls_create(struct vbdev_mls_config *config, struct vbdev_mls_waiter creator,
		     struct mls_error *error);
/* Unless this fails, `deleter` is called, perhaps at once. On the app thread. */
int vbdev_mls_delete(struct vbdev_mls *volume, struct vbdev_mls_waiter deleter,
		     struct mls_error *error);

#endif
