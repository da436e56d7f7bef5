/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every rule of `atomic` mode, in which a crash leaves exactly the last flush. The other parts ask
 * here and never test the mode; in the other modes each answer is the one that holds nothing up.
 *
 * "Unflushed" means that hosts have changed something since the last cut. On the writer thread,
 * unless it says otherwise.
 */

#ifndef MLS_BLOCK_ATOMIC_H
#define MLS_BLOCK_ATOMIC_H

#include "l3_block/common/common.h"
#include "l3_block/common/item.h"
#include "l3_block/space/space.h"

/* Zero it, and set the pointers. */
struct mls_atomic {
	const struct mls_common *common;
	const struct mls_space *space;
	/* Changes were applied after a waiting flush, so the cut awaits the next one. */
	_Alignas(MLS_CACHE_LINE) bool between_flushes;
	/* Blocks that background work has moved since the last cut. */
	uint64_t moved;
};

/*
 * From any core. Whether a flush must cover exactly the changes before it. Then no later write
 * shares a batch with an earlier one, and a batch's completion matters even if it is not the next
 * to be applied.
 */
bool mls_atomic_flushes_are_exact(const struct mls_atomic *atomic);

/* A cut needs a host's flush, at the very end of what is applied, unless nothing is unflushed. */
bool mls_atomic_may_cut(const struct mls_atomic *atomic, bool unflushed, bool flush_waits);

/*
 * Changes behind a waiting flush stay out until its cut. But if that cut has to wait for a commit
 * that is `flushing` anyway, it may move on to a later flush.
 */
bool mls_atomic_may_apply(struct mls_atomic *atomic, struct mls_item *item, bool flush_waits,
			  bool flushing);

/*
 * A commit also holds the dead blocks that were not yet found at its cut. Keeping those within half
 * the spare is what lets unflushed writes use all of the advertised size. These give the records
 * that may still be put, and whether it is time to find dead blocks.
 */
uint64_t mls_atomic_record_room(const struct mls_atomic *atomic);
bool mls_atomic_must_find_dead(const struct mls_atomic *atomic);

/*
 * A moved block stays held until a commit, and must not take the room of hosts' writes, so moves
 * stop at an eighth of the spare. Whether one more batch may go, with so many blocks in flight.
 */
bool mls_atomic_may_move(const struct mls_atomic *atomic, uint64_t moving);

/* Not while a waiting flush counts on the next one, which a refused write could make fail. */
static inline bool
mls_atomic_may_refuse(const struct mls_atomic *atomic)
{
	return !atomic->between_flushes;
}

static inline void
mls_atomic_note_moves(struct mls_atomic *atomic, uint32_t blocks)
{
	atomic->moved += blocks;
}

static inline void
mls_atomic_note_flush(struct mls_atomic *atomic)
{
	atomic->between_flushes = false;
}

static inline void
mls_atomic_note_cut(struct mls_atomic *atomic)
{
	atomic->moved = 0;
}

#endif
