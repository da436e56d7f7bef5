/* SPDX-License-Identifier: BSD-3-Clause */

/* The allocator of the reserved range. It keeps nothing on disk: the table of logs implies it. */

#ifndef MLS_LOGSTORE_CHUNKS_H
#define MLS_LOGSTORE_CHUNKS_H

#include "base/util.h"

#define MLS_MAX_REGIONS 32u

/* Adjacent blocks of the base, and where in their log they come. */
struct mls_extent {
	uint64_t start;
	uint64_t blocks;
	uint64_t position;
};

struct mls_chunk_region {
	uint64_t start;
	uint32_t chunk_blocks;
	uint32_t chunk_count;
	uint32_t free_count;
	/* No chunk below this one is free. */
	uint32_t lowest_free;
	uint64_t *used;
};

/* Zero it to start. */
struct mls_chunks {
	struct mls_chunk_region regions[MLS_MAX_REGIONS];
	unsigned region_count;
	uint64_t total_blocks;
	uint64_t free_blocks;
};

/* Returns 0 or -ENOMEM. */
int mls_chunks_add_region(struct mls_chunks *chunks, uint64_t start, uint32_t chunk_blocks,
			  uint32_t chunk_count);
void mls_chunks_destroy(struct mls_chunks *chunks);

/* Takes `blocks` or more, as an array for the caller to free. Returns 0, -ENOSPC or -ENOMEM. */
int mls_chunks_take(struct mls_chunks *chunks, uint64_t blocks, struct mls_extent **extents,
		    uint32_t *count);

/* Takes the given extent, for recovery. False unless it is whole, free chunks of one region. */
bool mls_chunks_claim(struct mls_chunks *chunks, const struct mls_extent *extent);

/* Gives back the chunks of an extent that its first `keep` blocks do not touch, and shortens it. */
void mls_chunks_give(struct mls_chunks *chunks, struct mls_extent *extent, uint64_t keep);

bool mls_chunks_are_taken(const struct mls_chunks *chunks, const struct mls_extent *extent);

#endif
