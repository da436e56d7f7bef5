/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/roots.h"

#include "device/mirror/mend.h"
#include "volume/mirror/roster.h"

/* The journal is mended by the next commit, and a header by writing it to all. */
static int
check_roots(void *arg)
{
	struct mls_mirroring *mirroring = arg;
	struct mls_mirror *mirror = &mirroring->mirror;
	struct mls_volume_state *state = mirroring->state;
	int total = 0;

	MLS_FOR_SEATS(seat, mirror) {
		int bad;

		if (!mls_seat_has_commits(seat)) {
			continue;
		}
		mls_mirror_set_view(mirror, seat);
		bad = mls_state_check_headers(state, mls_mirroring_may_repair(mirroring));
		if (bad >= 0 && seat->stats.state == MLS_MEMBER_CURRENT) {
			bad += (int)mls_journal_verify(state->journal);
		}
		mls_mirror_set_view(mirror, NULL);
		if (bad < 0 && bad != -EAGAIN) {
			return mls_blocks_fail(state->blocks, bad, "mending the header");
		}
		if (bad > 0 && mls_seat_has_commits(seat) &&
		    mls_mirror_has_other(mirror, seat, MLS_MEMBER_CHECKING)) {
			mls_mirror_blame(mirror, seat, bad);
			seat->stats.repaired_blocks +=
				mls_mirroring_may_repair(mirroring) ? bad : 0;
			total += bad;
		}
	}
	return total;
}

int
mls_mirroring_check_roots(struct mls_mirroring *mirroring)
{
	struct mls_blocks *blocks = mirroring->state->blocks;
	int bad;

	mls_mutex_lock(&mirroring->admin->lock);
	bad = mls_blocks_between_commits(blocks, check_roots, mirroring);
	mls_mutex_unlock(&mirroring->admin->lock);
	return bad > 0 && mls_blocks_writable(blocks) ? mls_blocks_commit_snapshot(blocks)
	       : bad > 0			      ? 0
						      : bad;
}

bool
mls_mirroring_is_uneven(const struct mls_mirroring *mirroring)
{
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (seat->stats.state == MLS_MEMBER_CHECKING &&
		    mls_mirror_has_other(&mirroring->mirror, seat, MLS_MEMBER_CHECKING)) {
			return true;
		}
	}
	return false;
}

int
mls_mirroring_even_out(struct mls_mirroring *mirroring, struct mls_error *error)
{
	struct mls_seat *seats = mirroring->mirror.seats;
	struct mls_seat before[MLS_MAX_MEMBERS];
	int rc;

	memcpy(before, seats, sizeof(before));
	mirroring->serving = true;
	rc = mls_journal_spread_last(mirroring->state->journal);
	/* No member is to blame for a crash. */
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		seats[i].stats.bad_blocks = before[i].stats.bad_blocks;
		seats[i].stats.repaired_blocks = before[i].stats.repaired_blocks;
		seats[i].suspicion = before[i].suspicion;
	}
	return rc == 0 ? 0
		       : mls_error_set(
				 error, -EIO,
				 "the newest commit cannot be copied to the members that lack "
				 "it; the volume may still open with read_only");
}

int
mls_mirroring_take_charge(struct mls_mirroring *mirroring)
{
	int rc;

	mirroring->serving = true;
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (mls_seat_has_commits(seat)) {
			mls_roster_enrol(mirroring, seat);
		}
	}
	rc = check_roots(mirroring);
	return rc < 0 ? rc : mls_roster_update(mirroring);
}
