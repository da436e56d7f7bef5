/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Several members as one base. This folder moves blocks and drops members that fail. It knows
 * nothing of the format: volume/mirror/ decides what a member holds, and brings it up to date.
 *
 * The *roots* are the headers and the journal. A member *has commits* if it is current or being
 * checked. These always hold:
 *
 *   - A write or flush succeeds only if every member that still has commits took it.
 *   - The last member that has commits is never dropped: its errors are the base's.
 *   - A member gets the roots only once it has had everything else, so no journal is ahead of the
 *     blocks that lie with it.
 *
 * All on the writer thread.
 */

#ifndef MLS_MIRROR_MIRROR_H
#define MLS_MIRROR_MIRROR_H

#include <sys/queue.h>

#include "base/copies.h"
#include "base/fiber.h"
#include "device/mirror/changes.h"
#include "device/mirror/lane.h"

/* The place of one member. It is free while it has no name. */
struct mls_seat {
	struct mls_member_stats stats;
	/* Both NULL while it is missing. */
	struct mls_member *member;
	struct mls_lane *lane;
	/* Changes with the state, so that work which waits can tell that it was overtaken. */
	uint64_t serial;
	/* It is resyncing, and gets the roots already. */
	bool joining;
	/* What it was known to hold when it was last current. */
	struct mls_milestones milestones;
	/*
	 * Unless 0, the time from which it had writes unflushed when it was dropped. After a failed
	 * flush those may read right and never become durable, so a resync writes them regardless.
	 */
	uint64_t unflushed_since;
	/* Grows with each bad block, until a comparison begins. */
	uint64_t suspicion;
	uint64_t failed_repairs;

	unsigned failed_reads;
	uint64_t last_read_ns;
	uint64_t shunned_until_ns;
};

/* So much suspicion calls for a comparison of all that the member holds. */
#define MLS_MUCH_SUSPICION 16u

struct mls_mirror;

/* What the mirror asks of the volume. None of them waits. */
struct mls_mirror_owner {
	bool (*is_root)(struct mls_mirror *mirror, uint64_t block);
	/*
	 * Of the members' copies of a block of the roots, a read gets the one that ranks highest.
	 */
	uint64_t (*rank)(struct mls_mirror *mirror, uint64_t block, const uint8_t *copy);
	/* The sync id of the last durable commit. */
	uint64_t (*last_commit)(struct mls_mirror *mirror);
	bool (*may_repair)(struct mls_mirror *mirror);
	/* A member has changed its state; has given a bad block. */
	void (*changed)(struct mls_mirror *mirror, struct mls_seat *seat);
	void (*blamed)(struct mls_mirror *mirror, struct mls_seat *seat);
};

struct mls_mirror {
	struct mls_copies copies;
	/* Its size is that of the smallest member in use, and its memory is private. */
	struct mls_device device;
	const struct mls_mirror_owner *owner;
	uint32_t timeout_ms;
	bool read_back;
	struct mls_seat seats[MLS_MAX_MEMBERS];
	/* See mls_mirror_set_view. */
	struct mls_seat *view;
	struct mls_fiber *viewer;
	struct mls_changes changes;

	struct mls_timer watchdog;
	bool watching;
	/* The queue's: spare operations, requests that no member saw, and whose turn a read is. */
	struct mls_task_list operations;
	struct mls_device_request *unsent;
	struct mls_task report_unsent;
	unsigned turn;
	LIST_HEAD(, mls_repair) repairs;
};

#define MLS_FOR_SEATS(seat, mirror)                                                                \
	for (struct mls_seat *seat = (struct mls_seat *)(mirror)->seats;                           \
	     (seat) < (mirror)->seats + MLS_MAX_MEMBERS; (seat)++)

static inline bool
mls_seat_is_free(const struct mls_seat *seat)
{
	return seat->stats.name[0] == '\0';
}

static inline bool
mls_seat_has_commits(const struct mls_seat *seat)
{
	return seat->stats.state <= MLS_MEMBER_CHECKING;
}

static inline bool
mls_seat_takes_writes(const struct mls_seat *seat)
{
	return seat->stats.state <= MLS_MEMBER_RESYNCING;
}

static inline bool
mls_seat_is_in_use(const struct mls_seat *seat)
{
	return seat->stats.state <= MLS_MEMBER_STALE;
}

/* The calling fiber's reads, and the size that it sees, are this member's alone, until NULL. */
static inline void
mls_mirror_set_view(struct mls_mirror *mirror, struct mls_seat *seat)
{
	assert(!mirror->view || mirror->viewer == mls_fiber_self());
	mirror->view = seat;
	mirror->viewer = mls_fiber_self();
}

static inline struct mls_seat *
mls_mirror_view(const struct mls_mirror *mirror)
{
	return mirror->view && mls_fiber_is_running(mirror->viewer) ? mirror->view : NULL;
}

/* Whether a member other than `seat` is in `state`, or in one that is listed before it. */
bool mls_mirror_has_other(const struct mls_mirror *mirror, const struct mls_seat *seat,
			  enum mls_member_state state);

/* Gives a missing member's seat its lane. After -ENOMEM, or with no device, it is released. */
int mls_mirror_attach(struct mls_mirror *mirror, struct mls_seat *seat, struct mls_member *member);
/* Makes the member missing, and releases it. */
void mls_mirror_detach(struct mls_mirror *mirror, struct mls_seat *seat, const char *reason);
/* Frees a missing member's seat. */
void mls_seat_clear(struct mls_seat *seat);

/* `reason` may be NULL, to keep the last. */
void mls_mirror_set_state(struct mls_mirror *mirror, struct mls_seat *seat,
			  enum mls_member_state state, const char *reason);

/* Drops a member that is in use, unless it is the last that has commits. */
void mls_mirror_drop(struct mls_mirror *mirror, struct mls_seat *seat, const char *reason);

/* Sends a request to an attached member. If that takes too long, it ends with -ETIMEDOUT. */
void mls_mirror_send(struct mls_mirror *mirror, struct mls_seat *seat,
		     struct mls_device_request *request);

#endif
