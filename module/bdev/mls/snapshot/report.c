/* SPDX-License-Identifier: BSD-3-Clause */

#include "snapshot/report.h"

void
vbdev_mls_snapshots_sample(const struct mls_volume *engine, struct vbdev_mls_snapshots *snapshots)
{
	snapshots->count = mls_volume_list_snapshots(engine, snapshots->list);
	mls_volume_get_snapshot_space(engine, &snapshots->space);
}

void
vbdev_mls_describe_snapshots(const struct vbdev_mls_snapshots *snapshots,
			     struct spdk_json_write_ctx *w)
{
	const struct mls_snapshot_space *space = &snapshots->space;
	uint64_t damaged = 0;

	for (size_t i = 0; i < snapshots->count; i++) {
		damaged += snapshots->list[i].damaged;
	}
	spdk_json_write_named_object_begin(w, "snapshots");
	spdk_json_write_named_uint64(w, "present", snapshots->count);
	spdk_json_write_named_uint64(w, "damaged", damaged);
	spdk_json_write_named_uint64(w, "held_bytes", space->held_bytes);
	spdk_json_write_named_uint64(w, "releasing_bytes", space->releasing_bytes);
	spdk_json_write_named_uint64(w, "room_bytes", space->room_bytes);
	spdk_json_write_named_uint64(w, "low", space->low);
	spdk_json_write_named_uint64(w, "dropped", space->dropped);
	spdk_json_write_object_end(w);
}

void
vbdev_mls_describe_snapshot(const struct mls_snapshot_info *snapshot, struct spdk_json_write_ctx *w)
{
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "name", snapshot->name);
	spdk_json_write_named_uint64(w, "time", snapshot->time);
	spdk_json_write_named_uint64(w, "size_bytes", snapshot->size_bytes);
	spdk_json_write_named_uint64(w, "held_bytes", snapshot->held_bytes);
	spdk_json_write_named_bool(w, "keep", snapshot->keep);
	spdk_json_write_named_bool(w, "damaged", snapshot->damaged);
	spdk_json_write_named_string(w, "receipt", snapshot->receipt);
	spdk_json_write_object_end(w);
}
