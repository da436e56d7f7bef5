/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Snapshots: earlier states of a volume that stay readable. volume.h says where these are called
 * and how they end, and the calls that take an mls_call run in turn with those of admin.h.
 *
 * Such a call is atomic across a crash, and brings the anchor up to date. It needs a commit, so in
 * atomic mode it fails with -EBUSY while writes are unflushed. Other failures:
 *
 *   -ENOENT  there is no such snapshot     -EROFS  the volume is read-only
 *   -EBUSY   a stream is being received    -EHOSTUNREACH  it is done, but the anchor is behind
 */

#ifndef MLS_SNAPSHOT_H
#define MLS_SNAPSHOT_H

#include "mls/admin.h"
#include "mls/io.h"

#define MLS_MAX_SNAPSHOTS 32u
/* Room for a name and its final NUL. */
#define MLS_SNAPSHOT_NAME_SIZE 64u

struct mls_snapshot_info {
	char name[MLS_SNAPSHOT_NAME_SIZE];
	/* Names it, and no later snapshot, until the volume is closed. Never 0. */
	uint64_t id;
	/* As it was given. */
	uint64_t time;
	/* The volume's size when it was taken. */
	uint64_t size_bytes;
	/* Data that changed before the next snapshot. Deleting the oldest frees just this. */
	uint64_t held_bytes;
	bool keep;
	/* Some of it was found unreadable since the open. */
	bool damaged;
	/* Of the commit that took it. A snapshot that was received has that of its origin. */
	char receipt[MLS_RECEIPT_SIZE];
	/* Zero. Later releases put new figures here, so that the size stays. */
	uint64_t unused[4];
};

struct mls_snapshot_space {
	/* Held by all snapshots; and by deleted ones, until background work has dealt with it. */
	uint64_t held_bytes;
	uint64_t releasing_bytes;
	/* What snapshots and new data may still take before the oldest snapshot is dropped. */
	uint64_t room_bytes;
	/* Snapshots that were dropped for lack of space since the open. */
	uint64_t dropped;
	/* The snapshots hold more than the room that is left. */
	bool low;
	uint64_t unused[4];
};

struct mls_snapshot_params {
	const char *name;
	/* Seconds since 1970. The engine has no calendar. */
	uint64_t time;
	/* Never drop it: when it holds the space that a write needs, the write gets -ENOSPC. */
	bool keep;
	/* Zero. */
	uint64_t unused[4];
};

/* From any thread. 0 or -EINVAL: a name is 1 to 63 of A-Z a-z 0-9 _ . : + -, but not first '-'. */
MLS_API int mls_snapshot_name_check(const char *name, struct mls_error *error);

/*
 * Flushes, and keeps that state. -EEXIST if the name is taken, -EMLINK if there are as many as
 * there can be, -ENOSPC if the index has no room, or -ENOTSUP if the volume stays at format 1.
 */
MLS_API void mls_volume_snapshot(struct mls_volume *volume,
				 const struct mls_snapshot_params *params, struct mls_call *call);

MLS_API void mls_volume_keep_snapshot(struct mls_volume *volume, const char *name, bool keep,
				      struct mls_call *call);

/* Its space comes back in the background, also after the next open. */
MLS_API void mls_volume_delete_snapshot(struct mls_volume *volume, const char *name,
					struct mls_call *call);

/* Ends when the space of every deleted snapshot has come back. -EIO if damage holds that up. */
MLS_API void mls_volume_await_release(struct mls_volume *volume, struct mls_call *call);

/*
 * Makes a snapshot the live content, and keeps all snapshots. No channel may be open. If it is cut
 * short, the next writable open ends it, and a read-only one shows its result.
 *
 * What changed between it and the newest snapshot is copied: -ENOSPC, with nothing changed, if that
 * does not fit. -EBADMSG if some of it is unreadable: the message says whether it was reverted.
 * If damage or lack of room stops it later, a writable open shows the result too, and hosts'
 * changes get -EROFS. The operator can then scrub, accept a loss, delete other snapshots or grow
 * the volume, so that the next open ends it.
 */
MLS_API void mls_volume_revert(struct mls_volume *volume, const char *name, struct mls_call *call);

/* Fills up to MLS_MAX_SNAPSHOTS elements, oldest first, and returns how many. */
MLS_API size_t mls_volume_list_snapshots(const struct mls_volume *volume,
					 struct mls_snapshot_info *snapshots);
/* Returns 0 or -ENOENT. */
MLS_API int mls_volume_find_snapshot(const struct mls_volume *volume, const char *name,
				     struct mls_snapshot_info *snapshot, struct mls_error *error);
MLS_API void mls_volume_get_snapshot_space(const struct mls_volume *volume,
					   struct mls_snapshot_space *space);

/*
 * As mls_channel_open, for reading the snapshot with this id. Changes get -EROFS. Once the snapshot
 * is deleted or dropped, reads get -EIO.
 */
MLS_API int mls_channel_open_snapshot(struct mls_volume *volume, uint64_t id, struct mls_port port,
				      struct mls_channel **channel);

/* As mls_volume_list_mapped, for the snapshot with this id. */
MLS_API void mls_volume_list_snapshot_mapped(struct mls_volume *volume, uint64_t id,
					     struct mls_mapped_query *query, struct mls_call *call);

#endif
