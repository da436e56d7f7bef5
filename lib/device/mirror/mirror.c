/* SPDX-License-Identifier: BSD-3-Clause */

/* The members of a mirror: their states, and the watchdog that drops those that hang. */

#include "device/mirror/mirror.h"

#include <stdio.h>

/* A timeout is counted in ticks, so that a pause of the whole process does not use it up. */
#define TICKS 8u

const char *
mls_member_state_name(enum mls_member_state state)
{
	static const char *const names[] = {"current", "checking", "resyncing", "stale",
					    "failed",  "refused",  "missing"};

	return state < MLS_COUNT_OF(names) ? names[state] : "unknown";
}

bool
mls_mirror_has_other(const struct mls_mirror *mirror, const struct mls_seat *seat,
		     enum mls_member_state state)
{
	MLS_FOR_SEATS(other, mirror) {
		if (other != seat && other->stats.state <= state) {
			return true;
		}
	}
	return false;
}

void
mls_mirror_set_state(struct mls_mirror *mirror, struct mls_seat *seat, enum mls_member_state state,
		     const char *reason)
{
	const bool changed = seat->stats.state != state;

	if (seat->stats.state == MLS_MEMBER_CURRENT) {
		seat->milestones = mirror->changes.milestones;
	}
	if (state == MLS_MEMBER_CHECKING) {
		seat->milestones = (struct mls_milestones){0};
	}
	if (state == MLS_MEMBER_CURRENT) {
		seat->unflushed_since = 0;
	} else if (state > MLS_MEMBER_STALE && mls_seat_takes_writes(seat) &&
		   seat->unflushed_since == 0) {
		seat->unflushed_since = mirror->changes.flushed;
	}
	if (reason) {
		mls_error_set(&seat->stats.reason, 0, "%s", reason);
	}
	seat->stats.state = state;
	seat->joining = false;
	seat->serial++;
	if (changed) {
		mirror->owner->changed(mirror, seat);
	}
}

void
mls_mirror_drop(struct mls_mirror *mirror, struct mls_seat *seat, const char *reason)
{
	if (!mls_seat_is_in_use(seat) || !mls_mirror_has_other(mirror, seat, MLS_MEMBER_CHECKING)) {
		return;
	}
	seat->stats.drops++;
	mls_lane_give_up(seat->lane);
	mls_mirror_set_state(mirror, seat, MLS_MEMBER_FAILED, reason);
}

int
mls_mirror_attach(struct mls_mirror *mirror, struct mls_seat *seat, struct mls_member *member)
{
	const int rc = member->device ? -ENOMEM : 0;

	assert(!seat->lane);
	snprintf(seat->stats.name, sizeof(seat->stats.name), "%s", member->name);
	if (member->device) {
		seat->lane = mls_lane_create(member, mirror->copies.thread, mirror->read_back);
	}
	if (seat->lane) {
		seat->member = member;
		return 0;
	}
	if (member->released) {
		member->released(member);
	}
	return rc;
}

void
mls_mirror_detach(struct mls_mirror *mirror, struct mls_seat *seat, const char *reason)
{
	struct mls_lane *lane = seat->lane;

	seat->member = NULL;
	seat->lane = NULL;
	mls_mirror_set_state(mirror, seat, MLS_MEMBER_MISSING, reason);
	if (lane) {
		mls_lane_close(lane);
	}
}

void
mls_seat_clear(struct mls_seat *seat)
{
	assert(!seat->lane);
	*seat = (struct mls_seat){.stats.state = MLS_MEMBER_MISSING, .serial = seat->serial + 1};
}

static void watch(struct mls_task *task);

static void
arm_watchdog(struct mls_mirror *mirror)
{
	mirror->watching = true;
	mirror->watchdog.task.fn = watch;
	mls_timer_arm(mirror->copies.thread, &mirror->watchdog,
		      mls_thread_now(mirror->copies.thread) + mirror->timeout_ms * MLS_MS / TICKS);
}

void
mls_mirror_send(struct mls_mirror *mirror, struct mls_seat *seat,
		struct mls_device_request *request)
{
	if (!mirror->watching) {
		arm_watchdog(mirror);
	}
	mls_lane_submit(seat->lane, request);
}

/* If all that have commits hang, the fault is likely on our side, and any may be the first back. */
static void
watch(struct mls_task *task)
{
	struct mls_mirror *mirror = MLS_CONTAINER(task, struct mls_mirror, watchdog.task);
	unsigned ages[MLS_MAX_MEMBERS];
	bool one_answers = false;
	bool busy = false;
	char reason[64];

	MLS_FOR_SEATS(seat, mirror) {
		const unsigned age = seat->lane ? mls_lane_tick(seat->lane) : 0;

		ages[seat - mirror->seats] = age;
		one_answers |= mls_seat_has_commits(seat) && age <= TICKS / 2;
		busy |= age > 0;
	}
	MLS_FOR_SEATS(seat, mirror) {
		if (ages[seat - mirror->seats] <= TICKS) {
			continue;
		}
		if (mls_seat_has_commits(seat) && !one_answers) {
			mls_lane_forgive(seat->lane);
			continue;
		}
		snprintf(reason, sizeof(reason), "it did not answer in %" PRIu32 " ms",
			 mirror->timeout_ms);
		mls_lane_give_up(seat->lane);
		mls_mirror_drop(mirror, seat, reason);
	}
	mirror->watching = false;
	if (busy) {
		arm_watchdog(mirror);
	}
}
