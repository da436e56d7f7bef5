/* SPDX-License-Identifier: BSD-3-Clause */

/* The public calls of mls/snapshot.h, and those of mls/stream.h that take a volume. */

#include "volume/snapshot/revert.h"
#include "volume/snapshot/snapshots.h"
#include "volume/stream/stream.h"
#include "volume/volume.h"

void
mls_volume_snapshot(struct mls_volume *volume, const struct mls_snapshot_params *params,
		    struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_take_snapshot,
		       (struct mls_call_args){.data = params});
}

void
mls_volume_keep_snapshot(struct mls_volume *volume, const char *name, bool keep,
			 struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_keep_snapshot,
		       (struct mls_call_args){.name = name, .count = keep});
}

void
mls_volume_delete_snapshot(struct mls_volume *volume, const char *name, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_delete_snapshot,
		       (struct mls_call_args){.name = name});
}

void
mls_volume_await_release(struct mls_volume *volume, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_await_release, (struct mls_call_args){0});
}

void
mls_volume_revert(struct mls_volume *volume, const char *name, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_revert,
		       (struct mls_call_args){.name = name});
}

size_t
mls_volume_list_snapshots(const struct mls_volume *volume, struct mls_snapshot_info *snapshots)
{
	const struct mls_blocks *blocks = volume->state.blocks;
	size_t count = 0;

	for (const struct mls_snapshot *snapshot = mls_blocks_next_snapshot(blocks, 0); snapshot;
	     snapshot = mls_blocks_next_snapshot(blocks, snapshot->id)) {
		if (!(snapshot->flags & MLS_SNAPSHOT_HIDDEN)) {
			mls_snapshot_describe(blocks, snapshot, &snapshots[count++]);
		}
	}
	return count;
}

int
mls_volume_find_snapshot(const struct mls_volume *volume, const char *name,
			 struct mls_snapshot_info *info, struct mls_error *error)
{
	const struct mls_snapshot *snapshot = mls_snapshot_named(volume->state.blocks, name, error);

	if (snapshot) {
		mls_snapshot_describe(volume->state.blocks, snapshot, info);
	}
	return snapshot ? 0 : -ENOENT;
}

void
mls_volume_get_snapshot_space(const struct mls_volume *volume, struct mls_snapshot_space *space)
{
	mls_blocks_get_snapshot_space(volume->state.blocks, space);
}

int
mls_channel_open_snapshot(struct mls_volume *volume, uint64_t id, struct mls_port port,
			  struct mls_channel **channel)
{
	return id == MLS_LIVE ? -EINVAL
			      : mls_blocks_open_channel(volume->state.blocks, id, port, channel);
}

void
mls_volume_list_snapshot_mapped(struct mls_volume *volume, uint64_t id,
				struct mls_mapped_query *query, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, mls_admin_list_snapshot_mapped,
		       (struct mls_call_args){.data = query, .count = id});
}

int
mls_sender_create(struct mls_volume *volume, const struct mls_send_params *params,
		  struct mls_sender **sender, struct mls_error *error)
{
	return mls_admin_create_sender(&volume->admin, params, sender, error);
}

int
mls_receiver_create(struct mls_volume *volume, const struct mls_receive_params *params,
		    struct mls_receiver **receiver, struct mls_error *error)
{
	return mls_admin_create_receiver(&volume->admin, params, receiver, error);
}
