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
		.free_count = chunk_count,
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
	region->free_count--;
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
		region->free_count++;
		region->lowest_free = mls_min(region->lowest_free, chunk);
		chunks->free_blocks += region->chunk_blocks;
	}
}

static uint64_t
lowest_free_chunk(struct mls_chunk_region *region)
{
	uint64_t word = region->lowest_free / 64;

	while (region->used[word] == UINT64_MAX) {
		word++;
	}
	region->lowest_free = word * 64 + __builtin_ctzll(~region->used[word]);
	return region->lowest_free;
}

/* The most chunks that `blocks` can come to, as they are taken from the newest region down. */
static uint64_t
chunks_needed(const struct mls_chunks *chunks, uint64_t blocks)
{
	uint64_t needed = 0;

	for (unsigned i = chunks->region_count; i-- > 0 && blocks > 0;) {
		const struct mls_chunk_region *region = &chunks->regions[i];
		uint64_t n = mls_min(region->free_count, mls_div_up(blocks, region->chunk_blocks));

		needed += n;
		blocks -= mls_min(blocks, n * region->chunk_blocks);
	}
	return needed;
}

int
mls_chunks_take(struct mls_chunks *chunks, uint64_t blocks, struct mls_extent **extents,
		uint32_t *count)
{
	struct mls_extent *list;
	uint64_t taken = 0;
	uint32_t n = 0;

	if (blocks > chunks->free_blocks) {
		return -ENOSPC;
	}
	list = calloc(chunks_needed(chunks, blocks) + 1, sizeof(*list));
	if (!list) {
		return -ENOMEM;
	}
	/* The newest region first: its chunks are the size that suits the volume now. */
	for (unsigned i = chunks->region_count; i-- > 0;) {
		struct mls_chunk_region *region = &chunks->regions[i];
		uint32_t first_here = n;

		while (taken < blocks && region->free_count > 0) {
			uint64_t chunk = lowest_free_chunk(region);
			uint64_t start = region->start + chunk * region->chunk_blocks;

			mark_used(chunks, region, chunk);
			if (n == first_here || list[n - 1].start + list[n - 1].blocks != start) {
				list[n++] = (struct mls_extent){.start = start, .position = taken};
			}
			list[n - 1].blocks += region->chunk_blocks;
			taken += region->chunk_blocks;
		}
	}
	*extents = list;
	*count = n;
	return 0;
}
