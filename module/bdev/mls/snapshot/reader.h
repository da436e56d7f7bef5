/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A snapshot's read-only bdev. It is a user of its volume's bdev, so it goes when that does, and
 * the volume closes only after it. All on the app thread.
 */

#ifndef VBDEV_MLS_SNAPSHOT_READER_H
#define VBDEV_MLS_SNAPSHOT_READER_H

#include "mls/snapshot.h"

#include "volume.h"

/* For a volume in phase OPEN. */
int vbdev_mls_reader_open(struct vbdev_mls *volume, const struct mls_snapshot_info *snapshot,
			  const char *bdev_name, struct mls_error *error);

/* The name of a bdev that reads this snapshot, or NULL. */
const char *vbdev_mls_reader_of(const struct vbdev_mls *volume, const char *snapshot);

/* Returns false if no snapshot's bdev has the name. Or calls `done` once its users have let go. */
bool vbdev_mls_reader_close(const char *bdev_name, spdk_bdev_unregister_cb done, void *arg);

#endif
