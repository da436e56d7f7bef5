/* SPDX-License-Identifier: BSD-3-Clause */

/* What the parts of this folder share: the state of a mirror, and of each of its members. */

#ifndef MLS_VOLUME_MEMBERSHIP_H
#define MLS_VOLUME_MEMBERSHIP_H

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

static inline bool
mls_mirroring_may_repair(const struct mls_mirroring *mirroring)
{
	return mirroring->serving && mls_blocks_writable(mirroring->state->blocks);
}

/* Puts off the next try at a member: by a second, and twice as long each time, up to `most_ns`. */
void mls_membership_set_back(struct mls_membership *membership, uint64_t now, uint64_t most_ns);

/* For members that the volume will not use. Does not wait. */
void mls_members_release(struct mls_member *const *members, unsigned count);

#endif
