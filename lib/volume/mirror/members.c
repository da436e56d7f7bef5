/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/members.h"

#include "device/mirror/transfer.h"
#include "volume/mirror/examine.h"
#include "volume/mirror/roster.h"

struct mls_seat *
mls_members_find(struct mls_mirroring *mirroring, const char *name)
{
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (strcmp(seat->stats.name, name) == 0) {
			return seat;
		}
	}
	return NULL;
}

/*
 * For an attached member that is not in use. A write that it still has could land on a newer one.
 */
static int
take_back(struct mls_mirroring *mirroring, struct mls_seat *seat, bool force,
	  struct mls_error *error)
{
	struct mls_findings findings = {0};
	int rc = mls_examine(mirroring, seat, &findings, error);
	bool forced = false;

	if (rc == 0) {
		rc = mls_judge_findings(mirroring, seat, &findings, error);
		forced = force && rc != 0;
		rc = forced ? 0 : rc;
	}
	if (rc == 0 &&
	    (!seat->lane || mls_lane_load(seat->lane) > 0 || mls_lane_reset(seat->lane) != 0)) {
		rc = mls_error_set(error, -EIO, "it has not ended its earlier requests");
	}
	if (rc == 0) {
		mls_admit(mirroring, seat, &findings, forced);
	}
	return rc;
}

/* The first read is made without the lock, since it may take a whole timeout. */
static void
try_again(struct mls_mirroring *mirroring, struct mls_seat *seat)
{
	uint8_t block[MLS_BLOCK_SIZE];
	struct mls_device_request probe = {
		.op = MLS_DEVICE_READ, .block = MLS_HEADER_A_BLOCK, .count = 1, .buf = block};
	const uint64_t serial = seat->serial;
	struct mls_error error;
	int rc = mls_mirror_transfer(&mirroring->mirror, seat, probe);

	if (rc != 0) {
		probe.block = MLS_HEADER_B_BLOCK;
		rc = mls_mirror_transfer(&mirroring->mirror, seat, probe);
	}
	if (rc == 0) {
		mls_mutex_lock(&mirroring->admin->lock);
		rc = seat->serial == serial ? take_back(mirroring, seat, false, &error) : 0;
		if (rc != 0) {
			mls_turn_away(mirroring, seat, rc, &error);
		}
		mls_mutex_unlock(&mirroring->admin->lock);
	}
	if (seat->serial == serial) {
		mls_membership(mirroring, seat)->due_ns = mls_fiber_now() + MLS_SECOND;
	}
}

void
mls_members_main(void *arg)
{
	struct mls_mirroring *mirroring = arg;

	while (mls_blocks_working(mirroring->state->blocks)) {
		struct mls_seat *next = NULL;
		uint64_t due_ns = MLS_FOREVER;

		MLS_FOR_SEATS(seat, &mirroring->mirror) {
			if (seat->stats.state == MLS_MEMBER_FAILED &&
			    mls_membership(mirroring, seat)->due_ns < due_ns) {
				due_ns = mls_membership(mirroring, seat)->due_ns;
				next = seat;
			}
		}
		if (next && due_ns <= mls_fiber_now()) {
			try_again(mirroring, next);
		} else {
			mls_event_wait_until(&mirroring->changed, due_ns);
		}
	}
}

static void
forget(struct mls_mirroring *mirroring, struct mls_seat *seat, const char *reason)
{
	mls_mirror_detach(&mirroring->mirror, seat, reason);
	mls_seat_clear(seat);
	*mls_membership(mirroring, seat) = (struct mls_membership){0};
}

/* Releases the member, unless it has a seat afterwards. */
static int
seat_member(struct mls_mirroring *mirroring, struct mls_member *member, struct mls_seat *seat,
	    struct mls_error *error)
{
	const bool held = seat && seat->member == member;
	int rc = mls_state_require_writable(mirroring->state, error);

	if (rc == 0 && !seat) {
		rc = mls_error_set(error, -ENOSPC,
				   "a volume has %u members at most; remove one first",
				   MLS_MAX_MEMBERS);
	} else if (rc == 0 && (held ? mls_seat_is_in_use(seat) : seat->member != NULL)) {
		rc = mls_error_set(error, -EEXIST, "'%s' is a member already", member->name);
	}
	if (rc != 0 && !held) {
		mls_members_release(&member, 1);
	} else if (!held && mls_mirror_attach(&mirroring->mirror, seat, member) != 0) {
		rc = mls_error_set(error, -ENOMEM, "there is too little memory for another member");
	}
	return rc;
}

int
mls_members_add(struct mls_mirroring *mirroring, struct mls_member *member, bool force,
		struct mls_error *error)
{
	struct mls_seat *known = mls_members_find(mirroring, member->name);
	struct mls_seat *seat = known ? known : mls_members_find(mirroring, "");
	int rc = seat_member(mirroring, member, seat, error);
	struct mls_error why;

	if (rc == 0) {
		rc = take_back(mirroring, seat, force, &why);
		if (rc != 0) {
			mls_error_set(error, rc, "member '%s': %s", seat->stats.name, why.message);
		}
		if (rc != 0 && known) {
			mls_turn_away(mirroring, seat, rc, &why);
		}
	}
	if (rc != 0 && !known && seat) {
		forget(mirroring, seat, NULL);
	}
	return rc;
}

int
mls_members_remove(struct mls_mirroring *mirroring, const char *name, bool force,
		   struct mls_error *error)
{
	struct mls_volume_state *state = mirroring->state;
	struct mls_seat *seat = name[0] != '\0' ? mls_members_find(mirroring, name) : NULL;
	struct mls_roster roster;
	struct mls_log *log;
	int rc = mls_state_require_writable(state, error);

	if (rc != 0 || !seat) {
		return rc != 0 ? rc
			       : mls_error_set(error, -ENOENT, "the volume has no member '%s'",
					       name);
	}
	if (!mls_mirror_has_other(&mirroring->mirror, seat, MLS_MEMBER_CHECKING)) {
		return mls_error_set(
			error, -EBUSY,
			"'%s' is the only member that is up to date; wait until another is current",
			name);
	}
	if (!force && mls_seat_has_commits(seat) &&
	    !mls_mirror_has_other(&mirroring->mirror, seat, MLS_MEMBER_CURRENT)) {
		return mls_error_set(error, -EBUSY,
				     "'%s' may have the only sound copy of some blocks; wait until "
				     "another member is current, or use force",
				     name);
	}
	forget(mirroring, seat, "it was removed");
	rc = mls_roster_update(mirroring);
	log = mls_store_next(state->store, MLS_BUCKET_ROSTER, 0);
	if (rc == 0 && log && mls_roster_load(state->store, &roster, NULL) == 0 &&
	    roster.entries[1].state == MLS_ROSTER_UNUSED) {
		rc = mls_store_replace(state->store, log, NULL);
	}
	/* In atomic mode the roster may have to go with a host's next flush. */
	rc = rc != 0 ? rc : mls_blocks_commit(state->blocks, NULL);
	if (rc != 0 && rc != -EBUSY) {
		return mls_error_set(error, rc,
				     "the member is out of use, but that could not be recorded: %s",
				     strerror(-rc));
	}
	return 0;
}

int
mls_members_detach(struct mls_mirroring *mirroring, const struct mls_member *member)
{
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (seat->member != member) {
			continue;
		}
		if (!mls_mirror_has_other(&mirroring->mirror, seat, MLS_MEMBER_CHECKING)) {
			return -EBUSY;
		}
		seat->stats.drops += mls_seat_is_in_use(seat);
		mls_mirror_detach(&mirroring->mirror, seat, "its device has gone");
	}
	return 0;
}
