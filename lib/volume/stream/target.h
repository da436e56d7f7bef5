/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The volume that receives a stream. Before the first block is written, a commit marks a snapshot
 * of its present content as being reverted to: the *guard*. The commit that takes the stream's
 * snapshot clears that mark. So whatever ends a receive early, a revert undoes it. These wait.
 */

#ifndef MLS_VOLUME_TARGET_H
#define MLS_VOLUME_TARGET_H

#include "volume/admin/admin.h"
#include "volume/stream/frames.h"

/* Refuses a stream that does not fit the volume, with nothing changed; or sets the guard. */
int mls_target_begin(struct mls_admin *admin, const struct mls_beginning *beginning,
		     struct mls_error *error);

/* Every write has ended. After a failure the guard may still be set. */
int mls_target_commit(struct mls_admin *admin, const struct mls_beginning *beginning,
		      struct mls_error *error);

#endif
