/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume on several bases at once. Each *member* holds a whole copy, at the same addresses. A
 * block that fails on one is read from another and written back, and a member that is behind is
 * brought up to date while the volume serves.
 *
 * All I/O to members is made on the writer thread, so channels and the compactor need no queue.
 * Each member has buffers of its own, and never sees one that another is given.
 *
 * volume.h says where these functions are called and how they end.
 */

#ifndef MLS_MIRROR_H
#define MLS_MIRROR_H

#include "mls/admin.h"

#define MLS_MAX_MEMBERS 4u
/* With the final NUL. */
#define MLS_MEMBER_NAME_SIZE 256u
#define MLS_DEFAULT_MIRROR_TIMEOUT_MS 10000u
#define MLS_MIN_MIRROR_TIMEOUT_MS 100u
#define MLS_MAX_MIRROR_TIMEOUT_MS 3600000u

/* The host's. It must last, with all that it points to, until it is released. */
struct mls_member {
	const char *name;
	/*
	 * The name always means the same disk, unlike /dev/sdb. Whatever is found under a name that
	 * the volume has recorded is then taken for a swapped member, and overwritten.
	 */
	bool name_is_stable;
	/* NULL if the member is missing. */
	struct mls_device *device;
	/* For the writer thread. */
	struct mls_device_queue *queue;
	/*
	 * Unless NULL, called once on the writer thread for each member that the engine was given,
	 * refused ones too, when its last request has ended. That may be inside that request's
	 * `done`, or inside a call of this header. If the member hangs, it is after the close.
	 */
	void (*released)(struct mls_member *member);
};

/* A question to the host, which ends it with `done` on the writer thread, from a later poll. */
struct mls_approval {
	/* Authenticated. */
	const uint8_t *uuid;
	/* For the reason, if the status is not 0. */
	struct mls_error *error;
	mls_done_fn done;
	void *arg;
};

struct mls_mirror_params {
	struct mls_member *members[MLS_MAX_MEMBERS];
	uint32_t count;
	/* A member is dropped once a request has taken this long, and at most a quarter more. */
	uint32_t timeout_ms;
	/* Open although members are missing, or cannot be used. The rest may be out of date. */
	bool allow_degraded;
	/* Unless NULL, asked whether the volume that an open has found may go on to be written. */
	void (*approve)(void *arg, struct mls_approval *approval);
	void *approve_arg;
	uint64_t unused[4];
};

enum mls_member_state {
	/* It has every commit. */
	MLS_MEMBER_CURRENT,
	/* It gets every commit, but may lack blocks, so it is being compared with the others. */
	MLS_MEMBER_CHECKING,
	/* It is being brought up to date, and gets commits when it is. */
	MLS_MEMBER_RESYNCING,
	/* It is out of date, and nothing is written to it yet. */
	MLS_MEMBER_STALE,
	/* It failed or hung. It is tried again every second. */
	MLS_MEMBER_FAILED,
	/* It holds something that is overwritten only with `force`, or it is too small. */
	MLS_MEMBER_REFUSED,
	MLS_MEMBER_MISSING,
};

MLS_API const char *mls_member_state_name(enum mls_member_state state);

/* Counts are since the open. */
struct mls_member_stats {
	char name[MLS_MEMBER_NAME_SIZE];
	enum mls_member_state state;
	/* Why it last left the state `current`. */
	struct mls_error reason;
	uint64_t reads;
	uint64_t read_latency_ns;
	/* Requests that it failed. */
	uint64_t errors;
	/* Blocks that it should have had and gave wrong or not at all, and those written back. */
	uint64_t bad_blocks;
	uint64_t repaired_blocks;
	/* Blocks written to bring it up to date. */
	uint64_t copied_blocks;
	uint64_t drops;
	/* Times that it was found out of date: rolled back, wiped, swapped, new or returned. */
	uint64_t resyncs;
	uint64_t unused[8];
};

struct mls_mirror_stats {
	/* 0 for a plain volume. */
	uint32_t count;
	/* Some member is not current. */
	bool degraded;
	/* How far through the volume a resync or a comparison is, and what it has read. */
	uint64_t resync_position_bytes;
	uint64_t resync_checked_bytes;
	/* Blocks of which the last one found no sound copy on any member. */
	uint64_t unreadable_blocks;
	uint64_t unused[8];
	struct mls_member_stats members[MLS_MAX_MEMBERS];
};

MLS_API void mls_volume_get_mirror_stats(const struct mls_volume *volume,
					 struct mls_mirror_stats *stats);

/*
 * Makes a volume that was opened without `mirror` ready for members. `params` has one: the present
 * base. The queues of the volume's ports get no new request after this, and its first device still
 * supplies memory until the close. Fails with -EEXIST, -EINVAL, -EROFS or -ENOMEM.
 */
MLS_API void mls_volume_start_mirror(struct mls_volume *volume,
				     const struct mls_mirror_params *params, struct mls_call *call);

/*
 * Adds a member, or brings back the one that has its name, and ends when the resync has begun. One
 * that the volume still holds is looked at again. One with a known name stays, whatever the status.
 *
 * -EEXIST if it is in use, -ENOSPC if it is too small or one too many, -EIO if it cannot be read.
 * Unless `force`, -ENOTEMPTY if it holds something else, and -ESTALE if it has forked.
 */
MLS_API void mls_volume_add_mirror(struct mls_volume *volume, struct mls_member *member, bool force,
				   struct mls_call *call);

/*
 * Drops a member for good; with one left, the volume is plain again. -ENOENT if there is none of
 * that name. -EBUSY if no other has the last commit or, unless `force`, if no other is current.
 */
MLS_API void mls_volume_remove_mirror(struct mls_volume *volume, const char *name, bool force,
				      struct mls_call *call);

/*
 * A member's device is going away. It becomes missing, and is released. Returns 0 at once, or
 * -EBUSY if no other has the last commit: the host must then close the volume.
 */
MLS_API int mls_volume_detach_member(struct mls_volume *volume, struct mls_member *member);

#endif
