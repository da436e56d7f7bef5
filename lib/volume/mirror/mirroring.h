/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume's side of a mirror: what each member holds, and bringing it up to date. device/mirror/
 * moves the blocks. All on the writer thread, and calls that return a status wait.
 *
 *   missing, failed --examined--> stale --> resyncing --a journal snapshot--> current
 *          ^                `--> refused                                       ^   |
 *          `-- dropped, from any state in use                    checking <----+---'
 *
 * Nothing is copied blind. A resync checks every live block against its tag, on every member, and
 * writes a sound copy over the rest. So a member that lies cannot spoil another, and one that is
 * out of date still supplies what it has.
 */

#ifndef MLS_VOLUME_MIRRORING_H
#define MLS_VOLUME_MIRRORING_H

#include "device/mirror/mirror.h"
#include "volume/admin/admin.h"

/* What goes with a seat. Zero it with the seat. */
struct mls_membership {
	/* The roster lists it, so an open without it needs allow_degraded. */
	bool enrolled;
	/* The roster has it under its present name, and that name is stable. */
	bool known_by_name;
	/* What it holds is not an older state of this volume, so its roots go first. */
	bool foreign;
	/* It may lack what was written from this time of mls_changes on. */
	uint64_t behind_since;
	/* While it is joining: the state that it joins in. */
	enum mls_member_state joins_as;

	/* When it is next to be examined or compared. Each setback makes the wait longer. */
	uint64_t due_ns;
	unsigned setbacks;
	uint64_t last_setback_ns;
	/* Comparisons in a row that met blocks with no sound copy. */
	unsigned flawed_passes;
};

struct mls_mirroring {
	struct mls_mirror mirror;
	struct mls_membership memberships[MLS_MAX_MEMBERS];
	struct mls_admin *admin;
	struct mls_volume_state *state;
	/* The header is known; the members' states are; the volume writes. */
	bool mounted;
	bool reporting;
	bool serving;
	/* Before it is mounted: the volume that is looked for, or NULL for any. */
	const uint8_t *wanted_uuid;
	struct mls_event changed;

	/* Of the comparison under way, in blocks; and of the last one. */
	const struct mls_comparison *comparison;
	uint64_t checked;
	uint64_t unreadable;
};

static inline struct mls_membership *
mls_membership(struct mls_mirroring *mirroring, const struct mls_seat *seat)
{
	return &mirroring->memberships[seat - mirroring->mirror.seats];
}

/* Returns 0 or -EINVAL. From any thread. */
int mls_mirror_params_check(const struct mls_mirror_params *params, struct mls_error *error);
int mls_member_check(const struct mls_member *member, struct mls_error *error);

/* For members that the volume will not use. Does not wait. */
void mls_members_release(struct mls_member *const *members, unsigned count);

/*
 * Takes the members, whatever it returns, and has those that are there in the state `checking`. No
 * request goes through it yet. Does not wait. Returns NULL if memory is short.
 */
struct mls_mirroring *mls_mirroring_create(struct mls_admin *admin,
					   const struct mls_mirror_params *params);
void mls_mirroring_destroy(struct mls_mirroring *mirroring);

/* After the mount: whether a member that is to get commits may lack the last one. */
bool mls_mirroring_is_uneven(const struct mls_mirroring *mirroring);
/*
 * Gives it that commit. This comes before any other write of the open, since those may overwrite
 * the journal area, the header and the blocks of the commit before. 0 or -EIO.
 */
int mls_mirroring_even_out(struct mls_mirroring *mirroring, struct mls_error *error);

/* Before the first commit of a writable open: mends each member's headers, and notes the roster. */
int mls_mirroring_take_charge(struct mls_mirroring *mirroring);
/* Starts the background work. Does not wait. 0 or -ENOMEM. */
int mls_mirroring_start(struct mls_mirroring *mirroring);
/* Logs each member that is not current, and from now on each change. */
void mls_mirroring_report(struct mls_mirroring *mirroring);

/* Checks each member's headers and journal, and has the bad ones written anew. */
int mls_mirroring_check_roots(struct mls_mirroring *mirroring);

/* Puts off the next try at a member: by a second, and twice as long each time, up to `most_ns`. */
void mls_membership_set_back(struct mls_membership *membership, uint64_t now, uint64_t most_ns);

void mls_mirroring_get_stats(const struct mls_mirroring *mirroring, struct mls_mirror_stats *stats);

#endif
