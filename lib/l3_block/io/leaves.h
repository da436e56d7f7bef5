/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Look-ups that miss the cache, served by the core that asks. It reads at once every leaf that may
 * have the answer, on its own queue, so the data is the second request in a row. It holds nothing
 * of the index meanwhile. Some leaves then go to the writer thread, which alone fills the cache.
 */

#ifndef MLS_BLOCK_LEAVES_H
#define MLS_BLOCK_LEAVES_H

#include "l2_index/lookup.h"
#include "l3_block/common/writer_job.h"

#define MLS_LEAF_OFFERS 8u

struct mls_channel;
struct mls_leaf_reader;

/* A leaf on its way to the cache. It is the volume's, so a channel may close meanwhile. */
struct mls_leaf_offer {
	_Alignas(MLS_CACHE_LINE) atomic_bool taken;
	struct mls_writer_job job;
	struct mls_index *index;
	struct mls_leaf_ref ref;
	uint64_t key;
	uint8_t leaf[MLS_BLOCK_SIZE];
};

/* One for a volume, in secret memory. Zero it. */
struct mls_leaf_inbox {
	/* Leaves that cores have read. */
	_Atomic uint64_t reads;
	struct mls_leaf_offer offers[MLS_LEAF_OFFERS];
};

struct mls_leaf_lookup {
	/* The caller sets these, and zeroes the rest. */
	struct mls_channel *channel;
	struct mls_record *records;
	uint64_t first;
	uint32_t count;
	/* Called in a later poll. */
	void (*done)(struct mls_leaf_lookup *lookup);

	/* Leaves that the base did not deliver, and that failed their check. If any: ask the
	 * writer. */
	uint32_t unread;
	uint32_t spoiled;

	uint32_t pending;
	uint8_t ranks[MLS_PLAN_KEYS];
};

/* In the section of `view`, after mls_index_try_get has failed. False if it needs the writer. */
bool mls_leaves_look_up(struct mls_leaf_lookup *lookup, const struct mls_view *view);

/* With no look-up under way. */
void mls_leaves_free(struct mls_channel *channel);

/* Waits for the offers, once all channels are closed and before the writer jobs stop. */
void mls_leaf_inbox_drain(struct mls_leaf_inbox *inbox);

#endif
