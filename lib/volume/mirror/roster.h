/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The roster: the members that a commit was meant for. It is the meta of an empty log, which a
 * plain volume does not have, in four entries:
 *
 *   0       1        2      258
 *   | state | stable | name |
 *
 * Members are alike to the byte, so one alone cannot tell whether the others have gone on without
 * it. The roster tells it that there are others. Nothing here waits.
 */

#ifndef MLS_VOLUME_ROSTER_H
#define MLS_VOLUME_ROSTER_H

#include "volume/mirror/membership.h"

#define MLS_BUCKET_ROSTER 6u

enum mls_roster_state {
	MLS_ROSTER_UNUSED,
	MLS_ROSTER_CURRENT,
	MLS_ROSTER_CHECKING,
	MLS_ROSTER_BEHIND,
};

struct mls_roster_entry {
	uint8_t state;
	uint8_t stable;
	char name[MLS_MEMBER_NAME_SIZE];
};

struct mls_roster {
	struct mls_roster_entry entries[MLS_MAX_MEMBERS];
};

/* A plain volume's is all unused. Returns 0 or -EBADMSG. */
int mls_roster_load(const struct mls_store *store, struct mls_roster *roster,
		    struct mls_error *error);

bool mls_roster_has(const struct mls_roster *roster, enum mls_roster_state state);

/* For a volume that was opened with one base: returns -ENXIO if it has more. */
int mls_roster_require_plain(const struct mls_store *store, struct mls_error *error);

/* For an attached member that is to get commits. */
void mls_roster_enrol(struct mls_mirroring *mirroring, const struct mls_seat *seat);

/* Has the next commit, which comes soon, record the members as they are. 0 or -ENOMEM. */
int mls_roster_update(struct mls_mirroring *mirroring);

#endif
