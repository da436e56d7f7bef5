/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of L3, for the files of this folder. Each has a folder, which includes only those
 * listed after it:
 *
 *   salvage/   reading what survives of a damaged volume
 *   io/        channels: each core's buffers, and its encryption and decryption
 *   thin/      taking storage from a thin base, and giving it back
 *   snapshot/  folding deleted snapshots, dropping the oldest, and reverting
 *   clean/     moving live blocks: the cleaner, defragmentation, a scrub's or a rekey's sweeps
 *   order/     the one order of changes: placing, writing and indexing them
 *   delta/     what each snapshot holds: keeping old records for it, and reading them
 *   maintain/  compaction, finding dead blocks, rebuilding after damage
 *   commit/    the cut, waiting flushes, and the rules of atomic mode
 *   buffer/    the write buffer: hosts' blocks from their encryption until they are indexed
 *   data/      reading and checking data blocks
 *   space/     free space; and beside it keys/, the data keys and the cipher
 *   common/    addresses, health, and what the parts can ask for
 *
 * Four locks order the fibers of the writer thread. They are taken in this order: the deltas' lock,
 * the maintenance lock, the commit lock, the state lock.
 */

#ifndef MLS_BLOCK_PARTS_H
#define MLS_BLOCK_PARTS_H

#include "l3_block/blocks.h"
#include "l3_block/clean/cleaner.h"
#include "l3_block/clean/defrag.h"
#include "l3_block/clean/policy.h"
#include "l3_block/io/request.h"
#include "l3_block/salvage/salvager.h"
#include "l3_block/io/seek.h"
#include "l3_block/thin/thin.h"

struct mls_blocks {
	struct mls_common common;
	struct mls_keys keys;
	struct mls_space space;
	struct mls_buffer buffer;
	struct mls_commit commit;
	struct mls_maintenance maintenance;
	struct mls_deltas deltas;
	struct mls_order order;
	struct mls_cleaner cleaner;
	struct mls_policy policy;
	struct mls_defrag defrag;
	struct mls_scatter scatter;
	struct mls_thin thin;
	struct mls_seeker seeker;
	struct mls_writer_jobs jobs;
	struct mls_leaf_inbox leaves;
	struct mls_channel_links links;
	struct mls_salvager salvager;

	/* The fibers that serve hosts, and those that end first. */
	struct mls_fiber_group fibers;
	struct mls_fiber_group background;
	/* Records that recovery took from the WAL. */
	uint64_t replayed;
};

#endif
