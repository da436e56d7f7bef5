/* SPDX-License-Identifier: BSD-3-Clause */

/* The work of mls/salvage.h: reads the data of each surviving record, and gives the verdicts. */

#ifndef MLS_BLOCK_SALVAGER_H
#define MLS_BLOCK_SALVAGER_H

#include "l2_index/salvage/salvage.h"
#include "l3_block/data/fetch.h"
#include "l3_block/delta/view.h"
#include "mls/salvage.h"

/* What an open with `salvage` went past. Zero it, and set the pointers. */
struct mls_salvager {
	struct mls_common *common;
	struct mls_keys *keys;
	const struct mls_segments *segments;
	const struct mls_deltas *deltas;

	/* A mask of enum mls_salvage_damage. */
	uint32_t damage;
	struct mls_wal_loss wal_losses[MLS_WALS];
};

void mls_salvager_note_damage(struct mls_salvager *salvager, enum mls_salvage_damage damage);

/* After a replay that failed: takes from the WALs all that can be read. Waits. */
int mls_salvager_scan_wals(struct mls_salvager *salvager);

/* Waits. The volume is read-only. */
int mls_salvager_run(struct mls_salvager *salvager, struct mls_salvage *salvage);

#endif
