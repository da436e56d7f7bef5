/* SPDX-License-Identifier: BSD-3-Clause */

/* A snapshot, as L3 and the layer above both see it. */

#ifndef MLS_BLOCK_SNAPSHOT_H
#define MLS_BLOCK_SNAPSHOT_H

#include "mls/snapshot.h"

/* In place of a snapshot's id: the live content. */
#define MLS_LIVE UINT64_C(0)
#define MLS_SNAPSHOT_MARK_SIZE 44u

/* These are stored. */
enum mls_snapshot_flag {
	MLS_SNAPSHOT_KEEP = 1,
	/* The live content counts for nothing, and is to be made that of this snapshot. */
	MLS_SNAPSHOT_REVERTING = 2,
	/* It is there only to undo a receive, and users do not see it. */
	MLS_SNAPSHOT_HIDDEN = 4,
};

/* What never changes. L3 only stores it. */
struct mls_snapshot_label {
	uint64_t time;
	/* In blocks. */
	uint64_t size;
	uint8_t mark[MLS_SNAPSHOT_MARK_SIZE];
	char name[MLS_SNAPSHOT_NAME_SIZE];
};

struct mls_snapshot {
	uint64_t id;
	unsigned flags;
	struct mls_snapshot_label label;
};

/* What one commit does to the snapshots. Any part may be left zero. */
struct mls_snapshot_change {
	/* This snapshot gets these flags, or is deleted. */
	uint64_t id;
	unsigned flags;
	bool deletes;
	/* A snapshot is taken with these flags and label, and is given its id. */
	struct mls_snapshot *taken;
	/* Called when the next commit is sure to be that one. It may fill in the label. */
	void (*before_cut)(void *arg, struct mls_snapshot *taken);
	void *arg;
};

/* Adjacent logical blocks that all hold data, or are all holes. */
struct mls_stretch {
	uint64_t first;
	uint32_t blocks;
	bool mapped;
};

/* Goes in order through some blocks of a snapshot. It holds nothing between two calls. */
struct mls_listing;

/*
 * Gives the next stretch, of up to `most` blocks. Waits. Returns 1, 0 at the end, -ENOENT if one
 * of its snapshots is gone, -EIO or -ENOMEM. A block whose record is unreadable counts as mapped.
 */
int mls_listing_next(struct mls_listing *listing, uint32_t most, struct mls_stretch *stretch);
/* `listing` may be NULL. */
void mls_listing_destroy(struct mls_listing *listing);

/* Which blocks a listing gives. */
struct mls_listing_params {
	/* The snapshot that says whether a block is mapped. */
	uint64_t id;
	/*
	 * Those that hosts changed between it and `other`; or without `changes`, the mapped ones.
	 */
	bool changes;
	uint64_t other;
	uint64_t first;
};

#endif
