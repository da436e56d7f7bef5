/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking, finding and deleting snapshots. Those that change any wait, and need the admin lock. */

#ifndef MLS_VOLUME_SNAPSHOTS_H
#define MLS_VOLUME_SNAPSHOTS_H

#include "volume/admin/admin.h"

/* The pointers last until the next wait. NULL if there is none. */
const struct mls_snapshot *mls_snapshot_named(const struct mls_blocks *blocks, const char *name,
					      struct mls_error *error);
const struct mls_snapshot *mls_snapshot_with_id(const struct mls_blocks *blocks, uint64_t id);
const struct mls_snapshot *mls_snapshot_newest(const struct mls_blocks *blocks);

void mls_snapshot_describe(const struct mls_blocks *blocks, const struct mls_snapshot *snapshot,
			   struct mls_snapshot_info *info);
void mls_snapshot_receipt(const uint8_t *mark, char *receipt);

/* 0 if the snapshots may be changed now; and if one with this name may be added. */
int mls_snapshots_admit_change(const struct mls_admin *admin, struct mls_error *error);
int mls_snapshots_admit_new(const struct mls_admin *admin, const char *name,
			    struct mls_error *error);

/*
 * As mls_blocks_change_snapshots, with a message. A taken snapshot with no mark gets the commit's.
 */
int mls_snapshots_change(struct mls_admin *admin, struct mls_snapshot_change *change,
			 struct mls_error *error);
/* After a change: makes sure that the base cannot go back on it. */
int mls_snapshots_anchor(struct mls_admin *admin, struct mls_error *error);

/* `data` is the struct mls_snapshot_params. */
mls_call_fn mls_admin_take_snapshot;
/* These take `name`; and the first has in `count` whether to keep it. */
mls_call_fn mls_admin_keep_snapshot;
mls_call_fn mls_admin_delete_snapshot;
mls_call_fn mls_admin_await_release;
/* `data` is the struct mls_mapped_query, and `count` the snapshot's id. */
mls_call_fn mls_admin_list_snapshot_mapped;

#endif
