/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the parts below thin/ know of a thin base. On such a base most free space is *withheld* from
 * the allocators, until thin/ has made sure that storage lies behind it. On the writer thread.
 */

#ifndef MLS_BLOCK_BACKING_H
#define MLS_BLOCK_BACKING_H

#include "l3_block/common/common.h"

enum mls_backing_use {
	MLS_BACKING_NONE,
	MLS_BACKING_DATA,
	MLS_BACKING_INDEX,
};

/* All zero on any other base. Only thin/ and the calls below write it. */
struct mls_backing {
	/* Blocks of room that only overwrites may use once the base is full. */
	uint32_t floor;
	/* The base refused the last request for more; and the index is short of room for that. */
	bool full;
	bool index_is_short;
	/* Storage that was taken for data is not given back, unless the index needs it. */
	bool holding;
	/*
	 * Asks the base for more, even beyond the volume's limit. Waits. Returns whether any came.
	 */
	bool (*extend)(void *arg, enum mls_backing_use use);
	void *arg;
	/* Blocks that were written since thin/ was last woken for them. */
	uint32_t unseen;
};

static inline bool
mls_backing_is_thin(const struct mls_backing *backing)
{
	return backing->floor > 0;
}

/* Of so much room, what writes may count on whatever their addresses. */
static inline uint64_t
mls_backing_sure_room(const struct mls_backing *backing, uint64_t room)
{
	return backing->index_is_short ? 0 : room - mls_min(room, backing->floor);
}

static inline bool
mls_backing_extend(struct mls_backing *backing, enum mls_backing_use use)
{
	return mls_backing_is_thin(backing) && backing->extend(backing->arg, use);
}

static inline void
mls_backing_hold(struct mls_backing *backing, bool holding)
{
	backing->holding = holding;
}

static inline void
mls_backing_note_writes(struct mls_backing *backing, struct mls_common *common, uint32_t blocks)
{
	backing->unseen += blocks;
	if (mls_backing_is_thin(backing) && backing->unseen >= backing->floor / 2) {
		backing->unseen = 0;
		mls_signal_progress(common);
	}
}

#endif
