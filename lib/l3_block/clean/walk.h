/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Going through all that a volume holds, a stretch at a time, with nothing held in between. The
 * live content comes first. The keys from the volume's size on are those of snapshots.
 */

#ifndef MLS_BLOCK_WALK_H
#define MLS_BLOCK_WALK_H

#include "l2_index/scan.h"
#include "l3_block/common/common.h"

#define MLS_WALK_RECORDS 16384u

struct mls_walk {
	/* The next key. */
	uint64_t position;
	/* The caller may set it: as in mls_scan. */
	bool repair;
	/* The records of the last stretch, in order: all but holes. */
	size_t count;
	struct mls_record records[MLS_WALK_RECORDS];

	struct mls_scan scan;
	uint64_t span;
	/* The volume's counts when the walk last began. */
	uint64_t shuffles;
	uint64_t live_shuffles;
};

/* Freed with free(). NULL if memory is short. */
struct mls_walk *mls_walk_create(const struct mls_common *common, uint64_t position);

/* Whether there is more. At its end a walk goes back, if records may have gone behind it. */
bool mls_walk_goes_on(struct mls_walk *walk, const struct mls_common *common);

/* Goes on from a later block. */
static inline void
mls_walk_skip(struct mls_walk *walk, uint64_t position)
{
	walk->position = position;
	walk->span = MLS_WALK_RECORDS;
}

/* Keeps the next stretch from going past a block. */
static inline void
mls_walk_limit(struct mls_walk *walk, uint64_t end)
{
	walk->span = mls_min(walk->span, end - walk->position);
}

/* Fetches the next stretch, which may be empty. Waits. After -EIO or -ENOMEM it has not moved. */
int mls_walk_next(struct mls_walk *walk, struct mls_common *common);

#endif
