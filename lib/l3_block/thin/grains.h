/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The map of a thin base. It is divided into *grains*, each a whole number of the base's units and
 * at least a segment. A segment or a chunk is open to its allocator only while every grain that it
 * touches is lent. So no write goes where the base may have no storage.
 *
 *   DIRTY ---> RETURNED <---> LENT <---> LEAVING ---> RETURNED
 *     \-----------------------^  ^--- TAKEN ---^
 *
 * The map is not stored: an open derives it from what is in use. All on the writer thread.
 */

#ifndef MLS_BLOCK_GRAINS_H
#define MLS_BLOCK_GRAINS_H

#include "l3_block/maintain/maintenance.h"
#include "mls/thin.h"

#define MLS_NO_GRAIN UINT64_MAX

enum mls_grain_state {
	/* Unused, but the base may have storage there from before the open. */
	MLS_GRAIN_DIRTY,
	/* Unused, and unmapped on the base. */
	MLS_GRAIN_RETURNED,
	/* It holds data from before the open. Its gaps may have no storage. */
	MLS_GRAIN_TAKEN,
	/* Its data is being moved out. */
	MLS_GRAIN_LEAVING,
	/* All of it has storage. */
	MLS_GRAIN_LENT,
};

/* The sums over the segments that touch a grain. */
struct mls_grain_data {
	uint64_t blocks;
	uint64_t valid;
	uint64_t busy;
};

/* Zero it, and set the first group. */
struct mls_grains {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_maintenance *maintenance;
	struct mls_thin_base *base;

	uint32_t grain_blocks;
	/* An enum mls_grain_state for each. */
	uint8_t *states;
	uint64_t count;
	/* No grain from here on is in use, and the last block of the volume is below `end`. */
	uint64_t top;
	uint64_t end;
	/* Grains that are in use, in one of the last three states; and those with segments. */
	uint64_t in_use;
	uint64_t in_use_for_data;
	uint64_t withheld_chunk_blocks;
	unsigned regions;
};

/*
 * Takes in the regions that are new since the last call, and withholds them but for the grains that
 * logs lie in. Does not wait. 0 or -ENOMEM.
 */
int mls_grains_add_regions(struct mls_grains *grains);
void mls_grains_destroy(struct mls_grains *grains);

static inline bool
mls_grain_is_in_use(const struct mls_grains *grains, uint64_t grain)
{
	return grains->states[grain] >= MLS_GRAIN_TAKEN;
}

/* The first segment that touches a grain, given none; or the next. None after the last. */
struct mls_span mls_grain_next_segment(const struct mls_grains *grains, uint64_t grain,
				       struct mls_span span);

#define MLS_FOR_GRAIN_SEGMENTS(span, grains, grain)                                                \
	for (struct mls_span span = mls_grain_next_segment(grains, grain, (struct mls_span){0});   \
	     (span).number != MLS_NO_SEGMENT;                                                      \
	     (span) = mls_grain_next_segment(grains, grain, span))

struct mls_grain_data mls_grain_data(const struct mls_grains *grains, uint64_t grain);
bool mls_grain_has_chunks(const struct mls_grains *grains, uint64_t grain);

/* Whether it has only segments, or only chunks. One at the edge of an area is never returned. */
bool mls_grain_is_inner(const struct mls_grains *grains, uint64_t grain);
/* Whether nothing in it is in use, or held for a commit. */
bool mls_grain_is_free(const struct mls_grains *grains, uint64_t grain);

/* Withholds or releases what lies in it, as the state calls for. No log may be withheld. */
void mls_grain_set_state(struct mls_grains *grains, uint64_t grain, enum mls_grain_state state);

/* Makes the grains that were returned dirty again. Waits. */
void mls_grains_doubt_returned(struct mls_grains *grains);

/* The calls below wait, and return 0 or an errno. */

/*
 * Has the base give storage to a grain that is not lent. -EAGAIN if a rebuild or a fault hides
 * which blocks are free; -ENOSPC for any refusal, since an lvol does not say why it fails a write.
 */
int mls_grain_allocate(struct mls_grains *grains, uint64_t grain);

/* The same for blocks outside the allocators. Unless they are `blank`, none is written. */
int mls_grains_allocate_fixed(struct mls_grains *grains, uint64_t block, uint64_t count,
			      bool blank);

/* Unmaps inner, free grains on the base. */
int mls_grains_return(struct mls_grains *grains, uint64_t first, uint64_t count);

#endif
