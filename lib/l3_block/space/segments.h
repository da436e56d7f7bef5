/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The segments of the data area and their counts, which is all of the free space that stays in
 * memory. Used segments are kept in lists by how much room they have, so the best is found at once.
 */

#ifndef MLS_BLOCK_SEGMENTS_H
#define MLS_BLOCK_SEGMENTS_H

#include "l1_logstore/chunks.h"
#include "l3_block/common/address.h"
#include "l3_block/common/limits.h"

#define MLS_ROOM_CLASSES 64u

/* Segments are numbered from 1, so that zeroed memory is a free segment in no list. */
#define MLS_NO_SEGMENT 0u

/* Segments of one size, a power of two to which `start` is aligned. */
struct mls_data_region {
	uint64_t start;
	uint64_t end;
	uint32_t shift;
	uint32_t first_segment;
};

struct mls_segment {
	/* Blocks that the index owns; and those with the ones held for a commit or a write. */
	uint16_t valid;
	uint16_t busy;
	/* 1 above its class of room, or 0 if it is in no list. */
	uint16_t list : 7;
	/* It fell free, and the base has not been told. */
	uint16_t to_unmap : 1;
	/* How many write heads are in it, and which one opened it last. */
	uint16_t heads : 3;
	uint16_t opened_by : 2;
	/* The cleaner is emptying it. Like one with a head, it counts as having the least room. */
	uint16_t draining : 1;
	/* The cleaner could not free it, so its gaps are to be filled. */
	uint16_t stuck : 1;
	/* A thin base may have no storage behind it, so it is in no list, and is not free. */
	uint16_t withheld : 1;
	/* mls_segments_clock when it was last opened. */
	uint16_t opened_at;
	uint32_t previous;
	uint32_t next;
};

/* A segment's place. */
struct mls_span {
	uint32_t number;
	uint32_t blocks;
	uint64_t start;
};

/* Zero it to start. Regions are only ever added, so any core may test addresses against them. */
struct mls_segments {
	struct mls_data_region regions[MLS_MAX_REGIONS];
	_Atomic uint32_t region_count;

	_Alignas(MLS_CACHE_LINE) struct mls_segment *table;
	uint32_t count;
	uint32_t free_count;
	uint32_t to_unmap_count;
	/* Where the search for a free segment goes on. */
	uint32_t cursor;
	/* All segments after this one are withheld. */
	uint32_t last_usable;
	uint32_t lists[MLS_ROOM_CLASSES];
	uint64_t total_blocks;
	uint64_t valid_blocks;
	uint64_t busy_blocks;
	/* The sizes of the free segments, and of the draining ones. */
	uint64_t free_blocks;
	uint64_t draining_blocks;
	/* The sizes of all that were ever opened. */
	uint64_t opened_blocks;
	/* The room in withheld segments, and how many of them are unused. */
	uint64_t withheld_room;
	uint32_t withheld_free_count;
};

/* Returns 0 or -ENOMEM. */
int mls_segments_add_region(struct mls_segments *segments, uint64_t start, uint32_t segment_blocks,
			    uint32_t count);
void mls_segments_destroy(struct mls_segments *segments);

/* The segment of a block. Its number is MLS_NO_SEGMENT if the block is not in the data area. */
static inline struct mls_span
mls_segment_of(const struct mls_segments *segments, mls_hba hba)
{
	for (uint32_t i = atomic_load_explicit(&segments->region_count, memory_order_acquire);
	     i-- > 0;) {
		const struct mls_data_region *region = &segments->regions[i];

		if (hba.block >= region->start && hba.block < region->end) {
			return (struct mls_span){
				.number = region->first_segment +
					  ((hba.block - region->start) >> region->shift),
				.blocks = UINT32_C(1) << region->shift,
				.start = hba.block >> region->shift << region->shift,
			};
		}
	}
	return (struct mls_span){0};
}

struct mls_span mls_segment_span(const struct mls_segments *segments, uint32_t number);

/* The first segment that ends above a block of the base, or none. */
struct mls_span mls_segment_from(const struct mls_segments *segments, uint64_t block);

void mls_segment_change(struct mls_segments *segments, struct mls_span span, int valid, int busy);

/* The next free segment, in ascending order and round again; or none. */
uint32_t mls_segment_pick_free(struct mls_segments *segments);

/* A used segment with about the most room, other than the one to avoid; or none. */
uint32_t mls_segment_pick_victim(const struct mls_segments *segments, uint32_t avoid);

void mls_segment_set_draining(struct mls_segments *segments, struct mls_span span, bool draining);

void mls_segment_set_withheld(struct mls_segments *segments, struct mls_span span, bool withheld);

/* A write head enters a segment, or leaves it. */
void mls_segment_enter(struct mls_segments *segments, struct mls_span span, unsigned head);
void mls_segment_leave(struct mls_segments *segments, struct mls_span span);

static inline void
mls_segment_set_stuck(struct mls_segments *segments, uint32_t number, bool stuck)
{
	segments->table[number].stuck = stuck;
}

/* Ticks 256 times while as many segments are opened as there are. It wraps. */
static inline uint16_t
mls_segments_clock(const struct mls_segments *segments)
{
	return segments->opened_blocks / (segments->total_blocks / 256 + 1);
}

/* The size of the largest segments. */
static inline uint32_t
mls_segments_size(const struct mls_segments *segments)
{
	uint32_t shift = 0;

	for (uint32_t i = 0; i < segments->region_count; i++) {
		shift = mls_max(shift, segments->regions[i].shift);
	}
	return UINT32_C(1) << shift;
}

static inline uint64_t
mls_segments_room(const struct mls_segments *segments)
{
	return segments->total_blocks - segments->busy_blocks - segments->withheld_room;
}

/* That room, and what a commit or the end of a write may add to it. */
static inline uint64_t
mls_segments_unused(const struct mls_segments *segments)
{
	return segments->total_blocks - segments->valid_blocks - segments->withheld_room;
}

/* Dead blocks that only a commit can free, and blocks with a write on its way. */
static inline uint64_t
mls_segments_held(const struct mls_segments *segments)
{
	return segments->busy_blocks - segments->valid_blocks;
}

#endif
