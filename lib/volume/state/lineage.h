/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The lineage: every recent epoch of a volume, in order, as its seed (16) and its first sync id
 * (8). An epoch's last commit is the one before the next epoch's first. The entries fill a few
 * logs, each with its first sync id as its meta; the oldest goes when the rest suffice.
 *
 * An epoch's id is public, and is derived from its seed, which is nowhere but here. So only one who
 * can read a lineage with an epoch in it can make another that passes a mark of that epoch.
 *
 * Calls that return a status wait.
 */

#ifndef MLS_VOLUME_LINEAGE_H
#define MLS_VOLUME_LINEAGE_H

#include "volume/format/geometry.h"

#define MLS_BUCKET_LINEAGE 4u

/* Where the lineage is kept. */
struct mls_lineage {
	struct mls_blocks *blocks;
	struct mls_store *store;
	struct mls_disk *disk;
};
/* Four that are full, the one being filled, and one that replaces another. */
#define MLS_LINEAGE_LOGS 6u

/* An epoch that is about to begin. In secret memory. */
struct mls_epoch {
	uint8_t seed[MLS_SEED_SIZE];
	uint8_t id[MLS_EPOCH_SIZE];
	/* An empty log for its entry, if the latest is full. */
	struct mls_log *log;
};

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

/* Draws a seed, and derives the id. Returns 0, -EIO or -ENOMEM. */
int mls_epoch_draw(struct mls_epoch *epoch, const uint8_t *uuid);
/* Wipes the seed, and lets go of the room that was made for it. Does not wait. */
void mls_epoch_forget(struct mls_epoch *epoch);

/* Makes room for an epoch. That may take a commit, which holds nothing of the epoch. */
int mls_lineage_prepare(const struct mls_lineage *lineage, uint32_t epochs,
			struct mls_epoch *epoch);

/*
 * Adds a prepared epoch, and keeps at least the `epochs` before it. The next commit holds the seed,
 * and must be the epoch's first. After a failure nothing more may be committed.
 */
int mls_lineage_add(const struct mls_lineage *lineage, uint32_t epochs,
		    const struct mls_epoch *epoch, uint64_t first_sync_id);

/* The log that the next epoch goes to, if it has room. Does not wait. */
struct mls_log *mls_lineage_latest_log(const struct mls_store *store);

/* The first sync id of the latest epoch. */
int mls_lineage_latest(const struct mls_lineage *lineage, uint64_t *first_sync_id);

/*
 * Returns an enum mls_descent, or an errno, for the volume that has the mark's UUID and whose last
 * commit is `sync_id`.
 */
int mls_lineage_judge(const struct mls_lineage *lineage, uint64_t sync_id,
		      const struct mls_mark *mark);

/* Writes one of its logs anew. */
int mls_lineage_rewrite(const struct mls_lineage *lineage, struct mls_log *log);

#endif
