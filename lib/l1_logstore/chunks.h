/* SPDX-License-Identifier: BSD-3-Clause */

/* The allocator of the reserved range. It keeps nothing on disk: the table of logs implies it. */

#ifndef MLS_LOGSTORE_CHUNKS_H
#define MLS_LOGSTORE_CHUNKS_H

#include "l1_logstore/extents.h"

#define MLS_MAX_REGIONS 32u
/* The most blocks that 64 KiB of damage can touch: it need not start at a block's first byte. */
#define MLS_DAMAGE_BLOCKS 17u
#define MLS_MAX_AVOIDED 64u

struct mls_chunk_region {
	uint64_t start;
	uint32_t chunk_blocks;
	uint32_t chunk_count;
	/* Every free chunk is in [lowest_free, free_end). */
	uint32_t lowest_free;
	uint32_t free_end;
	uint64_t *used;
};

/* Zero it to start. */
struct mls_chunks {
	struct mls_chunk_region regions[MLS_MAX_REGIONS];
	unsigned region_count;
	uint64_t total_blocks;
	uint64_t free_blocks;
	/* Places where the base has refused writes since the open. */
	struct mls_extent avoided[MLS_MAX_AVOIDED];
	unsigned avoided_count;
};

/* Returns 0 or -ENOMEM. */
int mls_chunks_add_region(struct mls_chunks *chunks, uint64_t start, uint32_t chunk_blocks,
			  uint32_t chunk_count);
void mls_chunks_destroy(struct mls_chunks *chunks);

/*
 * Takes `blocks` or more. Within a region the extents ascend, so adjacent blocks of the base have
 * adjacent positions. Returns 0, -ENOSPC or -ENOMEM.
 */
int mls_chunks_take(struct mls_chunks *chunks, uint64_t blocks, struct mls_extents *taken);

/*
 * The same, in any order, but so far from `other` that no 64 KiB touch both. If `other` was the
 * last thing taken, that passes over no more than 16 free blocks, rounded up to a chunk.
 */
int mls_chunks_take_apart(struct mls_chunks *chunks, uint64_t blocks,
			  const struct mls_extents *other, struct mls_extents *taken);

/* Keeps clear of these blocks and those around them, for as long as there is room elsewhere. */
void mls_chunks_avoid(struct mls_chunks *chunks, const struct mls_extent *refused);

/* Takes the given extent, for recovery. False unless it is whole, free chunks of one region. */
bool mls_chunks_claim(struct mls_chunks *chunks, const struct mls_extent *extent);

/* Gives back the chunks of an extent that its first `keep` blocks do not touch, and shortens it. */
void mls_chunks_give(struct mls_chunks *chunks, struct mls_extent *extent, uint64_t keep);

/* The same for each extent of a list. */
void mls_chunks_trim(struct mls_chunks *chunks, struct mls_extents *extents, uint64_t keep);

/* Gives back all the chunks, and frees the list. */
void mls_chunks_release(struct mls_chunks *chunks, struct mls_extents *extents);

bool mls_chunks_are_taken(const struct mls_chunks *chunks, const struct mls_extent *extent);

#endif
