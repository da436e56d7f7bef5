/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/chunks.h"

#include "base/bitmap.h"

int
mls_chunks_add_region(struct mls_chunks *chunks, uint64_t start, uint32_t chunk_blocks,
		      uint32_t chunk_count)
{
	uint64_t *used = mls_bitmap_alloc(chunk_count);

	assert(chunks->region_count < MLS_MAX_REGIONS);
	if (!used) {
		return -ENOMEM;
	}
	chunks->regions[chunks->region_count++] = (struct mls_chunk_region){
		.start = start,
		.chunk_blocks = chunk_blocks,
		.chunk_count = chunk_count,
		.free_end = chunk_count,
		.used = used,
	};
	chunks->total_blocks += (uint64_t)chunk_blocks * chunk_count;
	chunks->free_blocks += (uint64_t)chunk_blocks * chunk_count;
	return 0;
}

void
mls_chunks_destroy(struct mls_chunks *chunks)
{
	for (unsigned i = 0; i < chunks->region_count; i++) {
		free(chunks->regions[i].used);
	}
	memset(chunks, 0, sizeof(*chunks));
}

/* The region of which the extent is a whole number of chunks, or -1. */
static int
region_of(const struct mls_chunks *chunks, const struct mls_extent *extent)
{
	for (unsigned i = 0; i < chunks->region_count; i++) {
		const struct mls_chunk_region *region = &chunks->regions[i];
		uint64_t size = (uint64_t)region->chunk_blocks * region->chunk_count;
		uint64_t offset = extent->start - region->start;

		if (extent->start >= region->start && offset < size) {
			bool whole = offset % region->chunk_blocks == 0 && extent->blocks > 0 &&
				     extent->blocks % region->chunk_blocks == 0;

			return whole && extent->blocks <= size - offset ? (int)i : -1;
		}
	}
	return -1;
}

static bool
all_chunks_are(const struct mls_chunks *chunks, const struct mls_extent *extent, bool used)
{
	int index = region_of(chunks, extent);
	const struct mls_chunk_region *region;
	uint64_t first;

	if (index < 0) {
		return false;
	}
	region = &chunks->regions[index];
	first = (extent->start - region->start) / region->chunk_blocks;
	for (uint64_t i = 0; i < extent->blocks / region->chunk_blocks; i++) {
		if (mls_bit_test(region->used, first + i) != used) {
			return false;
		}
	}
	return true;
}

bool
mls_chunks_are_taken(const struct mls_chunks *chunks, const struct mls_extent *extent)
{
	return all_chunks_are(chunks, extent, true);
}

static void
mark_used(struct mls_chunks *chunks, struct mls_chunk_region *region, uint64_t chunk)
{
	mls_bit_set(region->used, chunk);
	chunks->free_blocks -= region->chunk_blocks;
}

bool
mls_chunks_claim(struct mls_chunks *chunks, const struct mls_extent *extent)
{
	struct mls_chunk_region *region;

	if (!all_chunks_are(chunks, extent, false)) {
		return false;
	}
	region = &chunks->regions[region_of(chunks, extent)];
	for (uint64_t at = 0; at < extent->blocks; at += region->chunk_blocks) {
		mark_used(chunks, region,
			  (extent->start + at - region->start) / region->chunk_blocks);
	}
	return true;
}

void
mls_chunks_give(struct mls_chunks *chunks, struct mls_extent *extent, uint64_t keep)
{
	struct mls_chunk_region *region;

	assert(mls_chunks_are_taken(chunks, extent));
	region = &chunks->regions[region_of(chunks, extent)];
	while (extent->blocks >= keep + region->chunk_blocks) {
		uint64_t chunk;

		extent->blocks -= region->chunk_blocks;
		chunk = (extent->start + extent->blocks - region->start) / region->chunk_blocks;
		mls_bit_clear(region->used, chunk);
		region->free_end = mls_max(region->free_end, chunk + 1);
		region->lowest_free = mls_min(region->lowest_free, chunk);
		chunks->free_blocks += region->chunk_blocks;
	}
}

void
mls_chunks_trim(struct mls_chunks *chunks, struct mls_extents *extents, uint64_t keep)
{
	while (extents->count > 0) {
		struct mls_extent *last = &extents->list[extents->count - 1];

		mls_chunks_give(chunks, last, keep - mls_min(keep, last->position));
		if (last->blocks > 0) {
			break;
		}
		extents->count--;
	}
	mls_extents_number(extents);
}

void
mls_chunks_release(struct mls_chunks *chunks, struct mls_extents *extents)
{
	mls_chunks_trim(chunks, extents, 0);
	free(extents->list);
	extents->list = NULL;
}

/* Whether fewer than `gap` blocks lie between the two. With a gap of 0: whether they overlap. */
static bool
is_near(const struct mls_extent *a, const struct mls_extent *b, uint64_t gap)
{
	return a->start < b->start + b->blocks + gap && b->start < a->start + a->blocks + gap;
}

static bool
is_near_any(const struct mls_extent *extent, const struct mls_extent *list, size_t count,
	    uint64_t gap)
{
	for (size_t i = 0; i < count; i++) {
		if (is_near(extent, &list[i], gap)) {
			return true;
		}
	}
	return false;
}

void
mls_chunks_avoid(struct mls_chunks *chunks, const struct mls_extent *refused)
{
	struct mls_extent *range = chunks->avoided;
	struct mls_extent *const end = range + chunks->avoided_count;
	uint64_t margin = MLS_DAMAGE_BLOCKS;

	while (range < end && !is_near(range, refused, range->blocks)) {
		range++;
	}
	if (range < end) {
		/*
		 * A second refusal nearby: the bad area is wide, and a few tries must get past it.
		 */
		margin = mls_min(2 * range->blocks, chunks->total_blocks);
	} else if (chunks->avoided_count < MLS_MAX_AVOIDED) {
		chunks->avoided_count++;
	} else {
		memmove(chunks->avoided, chunks->avoided + 1,
			(MLS_MAX_AVOIDED - 1) * sizeof(*range));
		range--;
	}
	range->start = refused->start - mls_min(refused->start, margin);
	range->blocks = refused->start + refused->blocks + margin - range->start;
}

/* Moves `*low` up to a free chunk below `high`. False if there is none. */
static bool
find_upwards(const struct mls_chunk_region *region, uint32_t *low, uint32_t high)
{
	while (*low < high && mls_bit_test(region->used, *low)) {
		*low = region->used[*low / 64] == UINT64_MAX
			       ? mls_min((*low | 63) + UINT64_C(1), high)
			       : *low + 1;
	}
	return *low < high;
}

/* Moves `*high` down to just above a free chunk. */
static bool
find_downwards(const struct mls_chunk_region *region, uint32_t low, uint32_t *high)
{
	while (*high > low && mls_bit_test(region->used, *high - 1)) {
		uint32_t last = *high - 1;

		*high = region->used[last / 64] == UINT64_MAX ? mls_max(last & ~63u, low) : last;
	}
	return *high > low;
}

static int
add_chunk(struct mls_extents *taken, bool same_region, const struct mls_extent *chunk)
{
	struct mls_extent *last = same_region ? &taken->list[taken->count - 1] : NULL;

	if (last && is_near(last, chunk, 1)) {
		last->start = mls_min(last->start, chunk->start);
		last->blocks += chunk->blocks;
	} else {
		struct mls_extent *list =
			realloc(taken->list, 2 * mls_pow2_floor(taken->count + 1) * sizeof(*list));

		if (!list) {
			return -ENOMEM;
		}
		taken->list = list;
		list[taken->count++] = *chunk;
	}
	taken->blocks += chunk->blocks;
	return 0;
}

/* From the bottom up; or from the top down, to be apart from `other`, which leaves no gaps. */
static int
take_in_region(struct mls_chunks *chunks, struct mls_chunk_region *region, uint64_t blocks,
	       const struct mls_extents *other, struct mls_extents *taken)
{
	const uint32_t first_here = taken->count;
	uint32_t low, high;

	find_upwards(region, &region->lowest_free, region->free_end);
	find_downwards(region, region->lowest_free, &region->free_end);
	low = region->lowest_free;
	high = region->free_end;
	while (taken->blocks < blocks &&
	       (other ? find_downwards(region, low, &high) : find_upwards(region, &low, high))) {
		const uint64_t number = other ? --high : low++;
		const struct mls_extent chunk = {.start = region->start +
							  number * region->chunk_blocks,
						 .blocks = region->chunk_blocks};

		if (is_near_any(&chunk, chunks->avoided, chunks->avoided_count, 0) ||
		    (other &&
		     is_near_any(&chunk, other->list, other->count, MLS_DAMAGE_BLOCKS - 1))) {
			continue;
		}
		if (add_chunk(taken, taken->count > first_here, &chunk) != 0) {
			return -ENOMEM;
		}
		mark_used(chunks, region, number);
	}
	return 0;
}

static int
take_once(struct mls_chunks *chunks, uint64_t blocks, const struct mls_extents *other,
	  struct mls_extents *taken)
{
	int rc = 0;

	/* The newest region first: its chunks are the size that suits the volume now. */
	for (unsigned i = chunks->region_count; i-- > 0 && rc == 0;) {
		rc = take_in_region(chunks, &chunks->regions[i], blocks, other, taken);
	}
	mls_extents_number(taken);
	if (rc == 0 && taken->blocks >= blocks) {
		return 0;
	}
	mls_chunks_release(chunks, taken);
	return rc != 0 ? rc : -ENOSPC;
}

int
mls_chunks_take_apart(struct mls_chunks *chunks, uint64_t blocks, const struct mls_extents *other,
		      struct mls_extents *taken)
{
	int rc;

	*taken = (struct mls_extents){0};
	if (blocks > chunks->free_blocks) {
		return -ENOSPC;
	}
	rc = take_once(chunks, blocks, other, taken);
	if (rc == -ENOSPC && chunks->avoided_count > 0) {
		/* Some of those refusals may have passed. */
		chunks->avoided_count = 0;
		rc = take_once(chunks, blocks, other, taken);
	}
	return rc;
}

int
mls_chunks_take(struct mls_chunks *chunks, uint64_t blocks, struct mls_extents *taken)
{
	return mls_chunks_take_apart(chunks, blocks, NULL, taken);
}
