/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The lineage: every recent epoch of a volume, in order, as its id (16) and its first sync id (8).
 * An epoch's last commit is the one before the next epoch's first. The entries fill a few logs,
 * each written twice, with its first sync id as its meta; the oldest goes when the rest suffice.
 *
 * Calls that return a status wait.
 */

#ifndef MLS_VOLUME_LINEAGE_H
#define MLS_VOLUME_LINEAGE_H

#include "l3_block/blocks.h"

#define MLS_BUCKET_LINEAGE 4u
#define MLS_MAX_LINEAGE_EPOCHS 65536u
/* Four that are full, the one being filled, and one that replaces another. */
#define MLS_LINEAGE_LOGS 6u

/* A commit, as a receipt or an anchor names it. */
struct mls_mark {
	uint8_t uuid[MLS_UUID_SIZE];
	struct mls_commit_id commit;
	/* Its epoch's commits before it, up to UINT32_MAX. This tells a fork from a rollback. */
	uint32_t age;
};

#define MLS_MARK_SIZE (MLS_UUID_SIZE + MLS_EPOCH_SIZE + 8u + 4u)

enum mls_descent {
	MLS_DESCENDS,
	MLS_ROLLBACK,
	MLS_FORK,
	MLS_EXPIRED,
};

void mls_mark_encode(const struct mls_mark *mark, uint8_t *bytes);
struct mls_mark mls_mark_decode(const uint8_t *bytes);

uint64_t mls_lineage_log_bytes(uint32_t epochs);

/* Adds an epoch, and keeps at least the `epochs` before it. */
int mls_lineage_add(struct mls_blocks *blocks, uint32_t epochs, const uint8_t *epoch,
		    uint64_t first_sync_id);

/* The first sync id of the latest epoch. */
int mls_lineage_latest(struct mls_blocks *blocks, uint64_t *first_sync_id);

/* Returns an enum mls_descent for the volume whose last commit is `sync_id`, or an errno. */
int mls_lineage_judge(struct mls_blocks *blocks, uint64_t sync_id, const struct mls_mark *mark);

/* Writes one of its logs anew. */
int mls_lineage_rewrite(struct mls_blocks *blocks, struct mls_log *log);

#endif
