/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume's snapshots, for the stats. */

#ifndef VBDEV_MLS_SNAPSHOT_REPORT_H
#define VBDEV_MLS_SNAPSHOT_REPORT_H

#include "spdk/json.h"

#include "mls/snapshot.h"

struct vbdev_mls_snapshots {
	size_t count;
	struct mls_snapshot_info list[MLS_MAX_SNAPSHOTS];
	struct mls_snapshot_space space;
};

/* On the writer. */
void vbdev_mls_snapshots_sample(const struct mls_volume *engine,
				struct vbdev_mls_snapshots *snapshots);

/* The first writes the member `snapshots` of an object that is open, and the second an object. */
void vbdev_mls_describe_snapshots(const struct vbdev_mls_snapshots *snapshots,
				  struct spdk_json_write_ctx *w);
void vbdev_mls_describe_snapshot(const struct mls_snapshot_info *snapshot,
				 struct spdk_json_write_ctx *w);

#endif
