/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Living on a thin base. One fiber (provision.c) takes storage from the base ahead of the writes,
 * and gives back what falls free. Another (shrink.c) moves data together when too little of what is
 * taken is live. So a full pool is met by a request for more, which can fail with no harm, and not
 * by a write that was acknowledged or by a commit. All on the writer thread.
 */

#ifndef MLS_BLOCK_THIN_H
#define MLS_BLOCK_THIN_H

#include "l3_block/order/order.h"
#include "l3_block/thin/grains.h"

/* A kind of request to the base, and where the search for its next grain goes on. */
struct mls_thin_demand {
	uint64_t cursor;
	/* Not 0 if the base refused the last one: when the next is due. */
	uint64_t retry_ns;
};

/* Zero it, and set the first group and that of `grains`. With no `grains.base` it does nothing. */
struct mls_thin {
	struct mls_common *common;
	struct mls_order *order;
	bool unmaps_base;
	bool moves_blocks;

	struct mls_grains grains;
	/* The open is over. */
	bool serving;
	/* Held by whoever changes the state of a grain, or waits in order to. */
	struct mls_mutex lock;
	/* Blocks that the data may take beyond its share. */
	uint64_t slack;
	/* The headers and the journal. */
	uint64_t fixed_blocks;
	/* New grains for the index, new grains for data, and the gaps of those that are taken. */
	struct mls_thin_demand for_index;
	struct mls_thin_demand for_data;
	struct mls_thin_demand for_gaps;
	/* No grain below this one is still to be unmapped after the open. */
	uint64_t swept;
	uint64_t shrink_cursor;
	uint64_t seen_unmaps;
	uint64_t next_search_ns;
	uint64_t next_gap_search_ns;

	struct {
		uint64_t refusals;
		uint64_t moved_blocks;
	} stats;
};

static inline bool
mls_is_thin(const struct mls_thin *thin)
{
	return thin->grains.base != NULL;
}

static inline uint64_t
mls_thin_data_blocks(const struct mls_thin *thin)
{
	return thin->grains.in_use_for_data * thin->grains.grain_blocks;
}

/*
 * The most blocks that data may take from the base, if so many are live. The index fits in the
 * eighth that is left to twice as many. In atomic mode the last flush's blocks count as live.
 */
uint64_t mls_thin_limit(const struct mls_thin *thin, uint64_t live);

/*
 * Withholds all space that has no storage, and takes enough for the first writes. Before any write
 * to a log; a second call does nothing. Waits. 0 or -ENOMEM: a full base is no error.
 */
int mls_thin_open(struct mls_thin *thin);
/* Before growth to a base of this size. Waits. 0 or -ENOSPC. */
int mls_thin_prepare_growth(struct mls_thin *thin, uint64_t base_blocks);
/* After growth, before any wait. 0 or -ENOMEM. */
int mls_thin_grow(struct mls_thin *thin);

/* After the open: as mls_grains_allocate_fixed, for the headers and the journal. */
int mls_thin_hold(struct mls_thin *thin, uint64_t block, uint64_t count, bool blank);

/* Has every unused grain unmapped once more, for a base that may have missed unmaps. Waits. */
void mls_thin_unmap_again(struct mls_thin *thin);

/* Adds to the other figures of L3, and corrects those that count withheld space. */
void mls_thin_get_stats(const struct mls_thin *thin, struct mls_stats *stats);

/* The fibers, which take the struct mls_thin. */
void mls_provisioner_main(void *thin);
void mls_shrinker_main(void *thin);

/* Gives back all that can be spared. For a close, once the fibers have ended. Waits. */
void mls_thin_return_spare(struct mls_thin *thin);

/*
 * Under the lock: keeps writes off a grain that is in use. Fails, and changes nothing, if writes
 * that were acknowledged may need its room.
 */
bool mls_thin_withdraw(struct mls_thin *thin, uint64_t grain);

#endif
