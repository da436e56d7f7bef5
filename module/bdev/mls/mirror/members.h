/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The bases of a volume that is a mirror. Each is claimed as it appears, and then given to the
 * engine, which does all its I/O on the writer. One that hangs is released late, perhaps after the
 * volume has closed. On the app thread, unless a function says otherwise.
 */

#ifndef VBDEV_MLS_MIRROR_MEMBERS_H
#define VBDEV_MLS_MIRROR_MEMBERS_H

#include <stdatomic.h>

#include "mls/mirror.h"

#include "queue.h"
#include "worker.h"

struct vbdev_mls;

struct vbdev_mls_member {
	struct mls_member engine;
	char name[MLS_MEMBER_NAME_SIZE];
	struct vbdev_mls *volume;
	struct vbdev_mls_base base;
	/* Set once the engine is to have it. Only its release then closes it. */
	struct vbdev_mls_worker *worker;
	/* The writer's. */
	struct vbdev_mls_queue queue;

	/* Its base is still the one of a plain volume, which closes it. See start.h. */
	bool borrowed;
	/* A call that may give it to the engine is under way. */
	bool in_call;
	/* Its bdev is being removed; and the engine has been told so, or has let go of it. */
	bool leaving;
	bool gone;
	unsigned references;
	LIST_ENTRY(vbdev_mls_member) link;
};

/* A part of struct vbdev_mls. Zero it. */
struct vbdev_mls_mirror {
	/* The bases are members, and not the volume's `base`. Channels read it on any thread. */
	atomic_bool active;
	/* How many channels have a queue to the volume's `base`. */
	atomic_uint channel_queues;
	LIST_HEAD(, vbdev_mls_member) members;
	/* Some member's bdev came after the volume's own. */
	bool has_late_member;
	/* The first is under way. See change.h. */
	struct vbdev_mls_change *changes;

	/* For the open. */
	struct mls_mirror_params params;
	struct mls_member absent[MLS_MAX_MEMBERS];
};

/* NULL if no member of that name is claimed, or if it is on its way out. */
struct vbdev_mls_member *vbdev_mls_member_find(const struct vbdev_mls *volume, const char *name);
struct vbdev_mls_member *vbdev_mls_member_of(const struct vbdev_mls *volume,
					     const struct spdk_bdev *bdev);

/* Finds or claims it. Fails as vbdev_mls_base_open does. */
int vbdev_mls_member_claim(struct vbdev_mls *volume, const char *name,
			   struct vbdev_mls_member **member, struct mls_error *error);
/* Makes a member of a plain volume's base. NULL if memory is short. */
struct vbdev_mls_member *vbdev_mls_member_borrow(struct vbdev_mls *volume);

/* The two steps before the engine gets it. The second is on the writer, and releases on failure. */
void vbdev_mls_member_hand_over(struct vbdev_mls_member *member);
int vbdev_mls_member_connect(struct vbdev_mls_member *member, struct mls_error *error);

/* For a member that was not handed over. */
void vbdev_mls_member_close(struct vbdev_mls_member *member);
/* Drops a reference. */
void vbdev_mls_member_put(struct vbdev_mls_member *member);

/* Claims the configured members that are there. Returns 0 or the first error. */
int vbdev_mls_members_claim(struct vbdev_mls *volume, struct mls_error *error);
/* Closes those that were not handed over. */
void vbdev_mls_members_close(struct vbdev_mls *volume);

/* For the open, the same two steps: they fill in `params`. */
void vbdev_mls_members_hand_over(struct vbdev_mls *volume);
int vbdev_mls_members_connect(struct vbdev_mls *volume, struct mls_error *error);

#endif
