/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/roster.h"

_Static_assert(sizeof(struct mls_roster) == 1032, "the roster is stored as it is");

int
mls_roster_load(const struct mls_store *store, struct mls_roster *roster, struct mls_error *error)
{
	const struct mls_log *log = mls_store_next(store, MLS_BUCKET_ROSTER, 0);
	bool sound = !log || log->meta_len == sizeof(*roster);

	memset(roster, 0, sizeof(*roster));
	if (log && sound) {
		memcpy(roster, log->meta, sizeof(*roster));
	}
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		const struct mls_roster_entry *entry = &roster->entries[i];

		sound &= entry->state <= MLS_ROSTER_BEHIND &&
			 entry->name[MLS_MEMBER_NAME_SIZE - 1] == '\0' &&
			 (entry->state == MLS_ROSTER_UNUSED) == (entry->name[0] == '\0');
	}
	return sound ? 0
		     : mls_error_set(error, -EBADMSG, "the volume's list of members is damaged");
}

bool
mls_roster_has(const struct mls_roster *roster, enum mls_roster_state state)
{
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		if (roster->entries[i].state == state) {
			return true;
		}
	}
	return false;
}

int
mls_roster_require_plain(const struct mls_store *store, struct mls_error *error)
{
	struct mls_roster roster;
	const struct mls_roster_entry *entries = roster.entries;
	int rc = mls_roster_load(store, &roster, error);

	if (rc != 0 || entries[1].state == MLS_ROSTER_UNUSED) {
		return rc;
	}
	return mls_error_set(error, -ENXIO,
			     "the base is one member of a mirror, and may be out of date; give the "
			     "others too, or "
			     "use allow_degraded. The members were '%s', '%s'%s",
			     entries[0].name, entries[1].name,
			     entries[2].state != MLS_ROSTER_UNUSED ? " and more" : "");
}

void
mls_roster_enrol(struct mls_mirroring *mirroring, const struct mls_seat *seat)
{
	struct mls_membership *membership = mls_membership(mirroring, seat);

	membership->enrolled = true;
	membership->known_by_name = seat->member->name_is_stable;
}

static enum mls_roster_state
state_of(const struct mls_seat *seat, const struct mls_membership *membership)
{
	switch (seat->joining ? membership->joins_as : seat->stats.state) {
	case MLS_MEMBER_CURRENT:
		return MLS_ROSTER_CURRENT;
	case MLS_MEMBER_CHECKING:
		return MLS_ROSTER_CHECKING;
	default:
		return MLS_ROSTER_BEHIND;
	}
}

int
mls_roster_update(struct mls_mirroring *mirroring)
{
	struct mls_volume_state *state = mirroring->state;
	struct mls_log *log = mls_store_next(state->store, MLS_BUCKET_ROSTER, 0);
	struct mls_roster roster = {0};
	unsigned count = 0;
	int rc = 0;

	MLS_FOR_SEATS(seat, &mirroring->mirror) {
		const struct mls_membership *membership = mls_membership(mirroring, seat);
		struct mls_roster_entry *entry = &roster.entries[count];

		if (membership->enrolled) {
			*entry = (struct mls_roster_entry){state_of(seat, membership),
							   membership->known_by_name, ""};
			memcpy(entry->name, seat->stats.name, strlen(seat->stats.name));
			count++;
		}
	}
	if (!mls_blocks_writable(state->blocks) ||
	    (log ? memcmp(log->meta, &roster, sizeof(roster)) == 0 : count < 2)) {
		return 0;
	}
	if (!log) {
		rc = mls_store_add_marker(state->store, MLS_BUCKET_ROSTER, sizeof(roster), &log);
	}
	if (rc == 0) {
		memcpy(log->meta, &roster, sizeof(roster));
		mls_store_meta_changed(log);
		mls_blocks_commit_soon(state->blocks);
	}
	return rc;
}
