/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a bdev is made of: the file or transport behind it, and the bdevs below a raid, an lvol or
 * another virtual bdev. All on the app thread.
 */

#ifndef VBDEV_MLS_STACK_H
#define VBDEV_MLS_STACK_H

#include "spdk/bdev_module.h"

#include "json_fields.h"

bool vbdev_mls_bdev_is(const struct spdk_bdev *bdev, const char *module);

/* Visits the values of that name in the bdev's `driver_specific`, as vbdev_mls_json_each does. */
int vbdev_mls_bdev_each_field(struct spdk_bdev *bdev, const char *field,
			      vbdev_mls_json_visit_fn visit, void *arg);

/* Visits the bdevs directly below this one. A result other than 0 ends that, and is returned. */
int vbdev_mls_bdev_each_lower(struct spdk_bdev *bdev,
			      int (*visit)(void *arg, struct spdk_bdev *lower), void *arg);

#endif
