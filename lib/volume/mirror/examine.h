/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding out what a member holds, and whether the volume may write over it. */

#ifndef MLS_VOLUME_EXAMINE_H
#define MLS_VOLUME_EXAMINE_H

#include "volume/mirror/membership.h"

struct mls_findings {
	/* The last commit, if the member's journal is whole. The caller may know it already. */
	bool has_commit;
	struct mls_commit_id commit;
	/* The highest sync id in any block of its journal. */
	uint64_t latest;
	/* Whether its headers or its journal are this volume's. */
	bool ours;
	/* It has this volume's header under another volume key: the highest generation, or 0. */
	uint64_t unknown_generation;
	/* It has another volume's header; and one that is, or may be, the user's own. */
	bool other_volume;
	bool other_is_users;
	bool blank;
	/* Some of this could not be read. */
	bool incomplete;
};

/*
 * Both wait, at open or under the admin lock, and write nothing. The first fills in `findings`,
 * and returns 0, -ENOSPC if the member is too small, -EIO or -ENOMEM.
 */
int mls_examine(struct mls_mirroring *mirroring, struct mls_seat *seat,
		struct mls_findings *findings, struct mls_error *error);

/*
 * Returns 0 if writing over the member loses nothing, -ESTALE if it has commits that the volume
 * lacks or may have, -ENOTEMPTY if it holds something else, or another errno if that is not known.
 */
int mls_judge_findings(struct mls_mirroring *mirroring, struct mls_seat *seat,
		       const struct mls_findings *findings, struct mls_error *error);

/* Makes a member that has passed, or has been forced, `stale`. Does not wait. */
void mls_admit(struct mls_mirroring *mirroring, struct mls_seat *seat,
	       const struct mls_findings *findings, bool forced);

/* Makes a member that has not passed `failed` or `refused`. Does not wait. */
void mls_turn_away(struct mls_mirroring *mirroring, struct mls_seat *seat, int status,
		   const struct mls_error *error);

#endif
