/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which blocks of the data area may be written. A block may not if it is:
 *
 *   valid    the index owns it: it is live, or superseded and not yet reported
 *   held     it was valid at a cut whose commit is the last durable one, or is on its way
 *   placed   a write to it is on its way
 *
 * The valid bits are the BVT. It is kept in pages, loaded on demand. A page is copied when it first
 * changes after a cut, and that copy is its held bits until the next cut is durable. So a block
 * that was written and superseded between two cuts is free at once, however long a cut stays away.
 *
 * All on the writer thread.
 */

#ifndef MLS_BLOCK_SPACE_H
#define MLS_BLOCK_SPACE_H

#include "base/bitmap.h"
#include "l2_index/index.h"
#include "l3_block/space/segments.h"
#include "l3_block/space/backing.h"

#define MLS_PAGE_SHIFT 17u
#define MLS_PAGE_BLOCKS (UINT32_C(1) << MLS_PAGE_SHIFT)
#define MLS_PAGE_WORDS (MLS_PAGE_BLOCKS / 64)
#define MLS_PAGE_BYTES (MLS_PAGE_WORDS * sizeof(uint64_t))

struct mls_bvt_page {
	uint64_t number;
	/* By the parity of the cut. NULL if the page has not changed since. */
	uint64_t *held[2];
	struct mls_bvt_page *next_held[2];
	uint64_t *placed;
	uint32_t placed_count;
	/* A bit for each word that changed since the last checkpoint. */
	uint64_t dirty[MLS_PAGE_WORDS / 64];
	uint64_t valid[MLS_PAGE_WORDS];
};

/* Each fills a segment of its own, so that blocks which will die together lie together. */
enum mls_head {
	/* For hosts' blocks, and those of a rekey. */
	MLS_HEAD_FRESH,
	/* For blocks that the cleaner moves for the first time; and for those it moves again. */
	MLS_HEAD_WARM,
	MLS_HEAD_COLD,
	MLS_HEAD_DEFRAG,
	MLS_HEADS,
};

struct mls_write_head {
	/* The segment that takes its writes, and the next block to try. */
	struct mls_span open;
	uint64_t next;
	/* It took the segment for want of a free one, and leaves it when there is one. */
	bool makeshift;
};

struct mls_space {
	struct mls_segments segments;
	struct mls_backing backing;
	struct mls_index *index;
	/* Called when the BVT turns out to be damaged. What was lost then counts as valid. */
	void (*damaged)(void *arg);
	void *arg;

	struct mls_bvt_page **pages;
	uint64_t page_count;
	uint64_t loaded_pages;
	struct mls_mutex loading;
	/* Copies and placed maps, and one of the latter that is kept for the next use. */
	uint64_t extra_maps;
	uint64_t *spare_map;

	/* The state is the last commit's, so nothing is held and a change may be made twice. */
	bool replaying;
	unsigned cut;
	struct mls_bvt_page *held_pages[2];
	uint64_t placed_blocks;

	struct mls_write_head heads[MLS_HEADS];
	uint64_t gap_segments;
	/* A write is waiting for free blocks; a free segment is being unmapped on the base. */
	bool starved;
	bool unmapping;
};

/* Returns 0 or -ENOMEM. */
int mls_space_add_region(struct mls_space *space, uint64_t start, uint32_t segment_blocks,
			 uint32_t count);
void mls_space_destroy(struct mls_space *space);

static inline struct mls_bvt_page *
mls_space_page(const struct mls_space *space, uint64_t block)
{
	return space->pages[block >> MLS_PAGE_SHIFT];
}

/*
 * Gives up to `count` records a place, in ascending runs, and returns how many. Or returns -ENOSPC,
 * -ENOMEM, or -EAGAIN if the page of mls_space_next must be loaded first.
 */
int mls_space_place(struct mls_space *space, enum mls_head head, struct mls_record *records,
		    uint32_t count);

static inline mls_hba
mls_space_next(const struct mls_space *space, enum mls_head head)
{
	return (mls_hba){space->heads[head].next};
}

/* The head's next place is taken from another segment, if any has room. */
static inline void
mls_space_leave_segment(struct mls_space *space, enum mls_head head)
{
	space->heads[head].next = space->heads[head].open.start + space->heads[head].open.blocks;
}

/* The same, and until then its segment is anyone's to fill or clean. */
void mls_space_park_head(struct mls_space *space, enum mls_head head);

/* What a head has left of a segment that it took by choice. */
static inline uint64_t
mls_space_head_room(const struct mls_space *space, enum mls_head head)
{
	const struct mls_write_head *at = &space->heads[head];

	return at->makeshift ? 0 : at->open.start + at->open.blocks - at->next;
}

/* Makes the placed blocks of the puts among `records` valid: 0 or -ENOMEM. Or frees one again. */
int mls_space_confirm(struct mls_space *space, const struct mls_record *records, uint32_t count);
void mls_space_unplace(struct mls_space *space, mls_hba hba);

/*
 * Sets the valid bits of the 64 blocks around `hba`, whose page is loaded. Returns 0 or -ENOMEM.
 */
int mls_space_set_word(struct mls_space *space, mls_hba hba, uint64_t word);

/* The same for one block. Returns -EALREADY if it was so before. */
int mls_space_set(struct mls_space *space, mls_hba hba, bool valid);

/* Asks the processor for what a change to a block, whose page is loaded, will touch. */
static inline void
mls_space_prefetch(const struct mls_space *space, mls_hba hba)
{
	const struct mls_bvt_page *page = mls_space_page(space, hba.block);
	uint32_t word = hba.block % MLS_PAGE_BLOCKS / 64;

	mls_prefetch(&page->valid[word]);
	for (unsigned cut = 0; cut < 2; cut++) {
		if (page->held[cut]) {
			mls_prefetch(&page->held[cut][word]);
		}
	}
}

/* Whether a block, whose page is loaded, is neither valid, held nor placed. */
bool mls_space_is_free(const struct mls_space *space, mls_hba hba);

/* Keeps new writes off a segment, or lets them back. */
void mls_space_withhold(struct mls_space *space, struct mls_span span, bool withheld);

void mls_space_cut(struct mls_space *space);
void mls_space_durable(struct mls_space *space);

/* Dead blocks that the next commit frees. */
static inline uint64_t
mls_space_stale(const struct mls_space *space)
{
	return mls_segments_held(&space->segments) - space->placed_blocks;
}

/* The blocks beyond those that hosts see. */
static inline uint64_t
mls_space_spare(const struct mls_space *space, uint64_t size)
{
	return space->segments.total_blocks - size;
}

static inline void
mls_space_set_starved(struct mls_space *space, bool starved)
{
	space->starved = starved;
}

static inline void
mls_space_set_replaying(struct mls_space *space, bool replaying)
{
	space->replaying = replaying;
}

/* Unmaps a free segment on the base, and keeps writes off it meanwhile. Waits. 0 or -EIO. */
int mls_space_unmap_segment(struct mls_space *space, struct mls_disk *disk, struct mls_span span);

size_t mls_space_memory(const struct mls_space *space);

#endif
