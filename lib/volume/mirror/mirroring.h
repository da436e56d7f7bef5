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

#include "volume/mirror/membership.h"

/* Returns 0 or -EINVAL. From any thread. */
int mls_mirror_params_check(const struct mls_mirror_params *params, struct mls_error *error);
int mls_member_check(const struct mls_member *member, struct mls_error *error);

/*
 * Takes the members, whatever it returns, and has those that are there in the state `checking`. No
 * request goes through it yet. Does not wait. Returns NULL if memory is short.
 */
struct mls_mirroring *mls_mirroring_create(struct mls_admin *admin,
					   const struct mls_mirror_params *params);
void mls_mirroring_destroy(struct mls_mirroring *mirroring);

/* Starts the background work. Does not wait. 0 or -ENOMEM. */
int mls_mirroring_start(struct mls_mirroring *mirroring);
/* Logs each member that is not current, and from now on each change. */
void mls_mirroring_report(struct mls_mirroring *mirroring);

void mls_mirroring_get_stats(const struct mls_mirroring *mirroring, struct mls_mirror_stats *stats);

#endif
