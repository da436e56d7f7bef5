/* SPDX-License-Identifier: BSD-3-Clause */

/* Making the applied state durable. All on the writer thread. */

#ifndef MLS_BLOCK_COMMIT_H
#define MLS_BLOCK_COMMIT_H

#include "l3_block/blocks.h"

/* A host's flush has reached the head of the order. */
void mls_commit_flush(struct mls_blocks *blocks, struct mls_item *flush);

/* Something was applied: it is committed in about a second, or sooner if space calls for it. */
void mls_commit_soon(struct mls_blocks *blocks);
/* Asks for a commit now. */
void mls_commit_hurry(struct mls_blocks *blocks);

/* Whether the volume may commit with no flush: in atomic mode, only if that changes no data. */
static inline bool
mls_commit_is_free(const struct mls_blocks *blocks)
{
	return !mls_blocks_atomic(blocks) || !blocks->commit.unflushed;
}

/* Whether a commit is under way, or a flush waits for one. */
static inline bool
mls_commit_is_coming(const struct mls_blocks *blocks)
{
	return blocks->commit.running || blocks->commit.waiting.head;
}

/* The calls below wait. A failure other than -EBUSY has turned the volume read-only. */

/* Commits all that is applied. -EBUSY if the volume is not free to. */
int mls_commit_now(struct mls_blocks *blocks);

/* Waits for a commit that writes a snapshot: one made now or, failing that, a host's next. */
int mls_commit_snapshot(struct mls_blocks *blocks);

/*
 * A commit in three stages, for one who has more to write around it. All are under `commit.lock`,
 * and the cut under `lock` too. The end is due after any cut, with the first failure.
 */
int mls_commit_cut(struct mls_blocks *blocks);
int mls_commit_write(struct mls_blocks *blocks);
int mls_commit_end(struct mls_blocks *blocks, int status);

#endif
