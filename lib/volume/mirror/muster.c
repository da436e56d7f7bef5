/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/muster.h"

#include "volume/mirror/members.h"
#include "volume/mirror/roster.h"

static struct mls_seat *
find_stand_in(struct mls_mirroring *mirroring, const struct mls_findings *findings, bool any)
{
	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (!mls_seat_is_free(seat) && !mls_membership(mirroring, seat)->enrolled &&
		    (any || findings[seat - mirroring->mirror.seats].ours)) {
			return seat;
		}
	}
	return NULL;
}

/*
 * Names differ between programs, so an entry that no member has by name goes to one that holds the
 * volume; or to any, if all names differ. Those that are left get seats, as missing. Returns the
 * name of one that found no seat, or NULL.
 */
static const char *
match_roster(struct mls_mirroring *mirroring, const struct mls_roster *roster,
	     const struct mls_findings *findings)
{
	const char *unseated = NULL;
	unsigned left = 0;
	bool renamed = true;

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		const struct mls_roster_entry *entry = &roster->entries[i];
		struct mls_seat *seat = entry->state != MLS_ROSTER_UNUSED
						? mls_members_find(mirroring, entry->name)
						: NULL;

		if (seat) {
			mls_membership(mirroring, seat)->enrolled = true;
			mls_membership(mirroring, seat)->known_by_name = entry->stable;
			renamed = false;
		}
		left |= (!seat && entry->state != MLS_ROSTER_UNUSED) << i;
	}
	for (; left != 0; left &= left - 1) {
		const struct mls_roster_entry *entry = &roster->entries[__builtin_ctz(left)];
		struct mls_seat *seat = find_stand_in(mirroring, findings, renamed);

		if (!seat && (seat = mls_members_find(mirroring, ""))) {
			memcpy(seat->stats.name, entry->name, sizeof(entry->name));
			mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_MISSING,
					     "it was not given");
			mls_membership(mirroring, seat)->known_by_name = entry->stable;
		}
		if (seat) {
			mls_membership(mirroring, seat)->enrolled = true;
		} else {
			unseated = entry->name;
		}
	}
	return unseated;
}

static bool
was_current(struct mls_mirroring *mirroring, const struct mls_seat *seat,
	    const struct mls_roster *roster)
{
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		if (strcmp(roster->entries[i].name, seat->stats.name) == 0) {
			return roster->entries[i].state != MLS_ROSTER_BEHIND;
		}
	}
	return mls_membership(mirroring, seat)->enrolled &&
	       !mls_roster_has(roster, MLS_ROSTER_BEHIND);
}

/*
 * Any part of a commit follows the flush of all that it refers to. And a member that is just one
 * commit behind, and was current, most likely lost it in a crash. Both go on getting commits, since
 * they would otherwise be no volume at all until the end of a resync.
 */
static void
place(struct mls_mirroring *mirroring, struct mls_seat *seat, const struct mls_findings *findings,
      const struct mls_roster *roster)
{
	const uint64_t last = mls_journal_last(mirroring->state->journal).sync_id;
	const uint64_t own = findings->has_commit ? findings->commit.sync_id : 0;

	if (own == last && !mls_roster_has(roster, MLS_ROSTER_CHECKING)) {
		mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_CURRENT, NULL);
	} else if (own == last) {
		mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_CHECKING,
				     "a comparison of the members was not finished");
	} else if (findings->latest >= last || (findings->has_commit && own + 1 == last &&
						was_current(mirroring, seat, roster))) {
		seat->stats.resyncs++;
		mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_CHECKING,
				     "it lacked the last commit, or its journal was damaged");
	} else {
		mls_admit(mirroring, seat, findings, false);
	}
}

static int
refuse_fork(struct mls_mirroring *mirroring, const struct mls_seat *forked,
	    const struct mls_findings *findings, struct mls_error *error)
{
	const struct mls_commit_id last = mls_journal_last(mirroring->state->journal);
	const char *other = "the others";

	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (memcmp(&findings[seat - mirroring->mirror.seats].commit, &last, sizeof(last)) ==
		    0) {
			other = seat->stats.name;
		}
	}
	return mls_error_set(
		error, -ESTALE,
		"fork: members '%.128s' (at commit %" PRIu64 ") and '%.128s' (at %" PRIu64
		") were written apart; open the one to keep alone, with allow_degraded, "
		"then add the other as a mirror with force",
		other, last.sync_id, forked->stats.name,
		findings[forked - mirroring->mirror.seats].commit.sync_id);
}

/* It lost the election only because it did not open, so it is likely the one to keep. */
static int
refuse_unopened(const struct mls_seat *seat, const struct mls_findings *findings,
		struct mls_error *error)
{
	return mls_error_set(error, -ESTALE,
			     "member '%.128s' has a later commit (%" PRIu64
			     ") than the others, but did not open: the key was removed, or its "
			     "header is damaged; use another key, or check that member alone",
			     seat->stats.name, findings->commit.sync_id);
}

static int
require_all(struct mls_mirroring *mirroring, const char *unseated, struct mls_error *error)
{
	const char *name = unseated;
	const char *reason = "it was not given";

	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		if (!mls_seat_is_free(seat) && !mls_seat_is_in_use(seat)) {
			name = seat->stats.name;
			reason = seat->stats.reason.message;
		}
	}
	return !name ? 0
		     : mls_error_set(error, -ENXIO,
				     "member '%.128s' of the mirror cannot be used: %.200s. To go "
				     "on without it, "
				     "though it may have newer writes, use allow_degraded",
				     name, reason);
}

int
mls_muster(struct mls_mirroring *mirroring, struct mls_findings *findings, bool allow_degraded,
	   struct mls_error *error)
{
	struct mls_mirror *mirror = &mirroring->mirror;
	const struct mls_commit_id last = mls_journal_last(mirroring->state->journal);
	struct mls_error reasons[MLS_MAX_MEMBERS];
	int verdicts[MLS_MAX_MEMBERS] = {0};
	struct mls_roster roster;
	const char *unseated;
	bool whole = false;
	int rc = mls_roster_load(mirroring->state->store, &roster, error);

	if (rc != 0) {
		return rc;
	}
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		findings[i].ours = findings[i].has_commit;
		if (mls_seat_is_in_use(&mirror->seats[i]) &&
		    memcmp(&findings[i].commit, &last, sizeof(last)) != 0) {
			verdicts[i] = mls_examine(mirroring, &mirror->seats[i], &findings[i],
						  &reasons[i]);
		}
	}
	unseated = match_roster(mirroring, &roster, findings);
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		if (mls_seat_is_in_use(&mirror->seats[i]) && verdicts[i] == 0) {
			verdicts[i] = mls_judge_findings(mirroring, &mirror->seats[i], &findings[i],
							 &reasons[i]);
		}
		if (verdicts[i] == -ESTALE) {
			return findings[i].commit.sync_id > last.sync_id
				       ? refuse_unopened(&mirror->seats[i], &findings[i], error)
				       : refuse_fork(mirroring, &mirror->seats[i], findings, error);
		}
	}
	/* Nothing waits from here on, so no request finds the mirror without a member. */
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		struct mls_seat *seat = &mirror->seats[i];

		if (verdicts[i] != 0) {
			mls_turn_away(mirroring, seat, verdicts[i], &reasons[i]);
		} else if (mls_seat_is_in_use(seat)) {
			place(mirroring, seat, &findings[i], &roster);
		}
		whole |= mls_seat_has_commits(seat);
	}
	if (!whole) {
		return mls_error_set(error, -EIO,
				     "the member with the newest commit has stopped answering");
	}
	return allow_degraded ? 0 : require_all(mirroring, unseated, error);
}
