/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reverting to a snapshot. The commit that gives it MLS_SNAPSHOT_REVERTING decides the matter, and
 * the work that follows can be done again from any point. These wait.
 */

#ifndef MLS_VOLUME_REVERT_H
#define MLS_VOLUME_REVERT_H

#include "volume/admin/admin.h"

/* Takes `name`. */
mls_call_fn mls_admin_revert;

/* Does that work, if any snapshot has the flag. No host may have a channel. */
int mls_revert_resume(struct mls_admin *admin);
/* For an open. If damage or lack of room stops it, this succeeds, so that they can be mended. */
int mls_revert_resume_or_stall(struct mls_admin *admin);

#endif
