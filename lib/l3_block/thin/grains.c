/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/thin/grains.h"

#include "l3_block/space/bvt.h"

#define NO_BLOCK UINT64_MAX
#define GRAINS_PER_PAUSE 65536u

static uint64_t
start_of(const struct mls_grains *grains, uint64_t grain)
{
	return grain * grains->grain_blocks;
}

static uint64_t
end_of_chunks(const struct mls_chunk_region *region)
{
	return region->start + (uint64_t)region->chunk_count * region->chunk_blocks;
}

/* The first chunk that ends above `block`, or one of no blocks. */
static struct mls_extent
chunk_from(const struct mls_grains *grains, uint64_t block)
{
	for (unsigned i = 0; i < grains->regions; i++) {
		const struct mls_chunk_region *region = &grains->common->store->chunks.regions[i];
		const uint64_t at = mls_max(block, region->start);

		if (at < end_of_chunks(region)) {
			return (struct mls_extent){.start = at - (at - region->start) %
									 region->chunk_blocks,
						   .blocks = region->chunk_blocks};
		}
	}
	return (struct mls_extent){.start = NO_BLOCK};
}

#define FOR_CHUNKS(chunk, grains, first, end)                                                      \
	for (struct mls_extent chunk = chunk_from(grains, first); (chunk).start < (end);           \
	     (chunk) = chunk_from(grains, (chunk).start + (chunk).blocks))

struct mls_span
mls_grain_next_segment(const struct mls_grains *grains, uint64_t grain, struct mls_span span)
{
	const uint64_t from = mls_max(start_of(grains, grain), span.start + span.blocks);

	span = mls_segment_from(&grains->space->segments, from);
	return mls_max(span.start, from) < start_of(grains, grain + 1) ? span
								       : (struct mls_span){0};
}

struct mls_grain_data
mls_grain_data(const struct mls_grains *grains, uint64_t grain)
{
	struct mls_grain_data data = {0};

	MLS_FOR_GRAIN_SEGMENTS(span, grains, grain)
	{
		data.blocks += span.blocks;
		data.valid += grains->space->segments.table[span.number].valid;
		data.busy += grains->space->segments.table[span.number].busy;
	}
	return data;
}

bool
mls_grain_has_chunks(const struct mls_grains *grains, uint64_t grain)
{
	return chunk_from(grains, start_of(grains, grain)).start < start_of(grains, grain + 1);
}

bool
mls_grain_is_inner(const struct mls_grains *grains, uint64_t grain)
{
	const uint64_t first = start_of(grains, grain);
	const uint64_t end = start_of(grains, grain + 1);

	for (unsigned i = 0; i < grains->regions; i++) {
		const struct mls_chunk_region *chunks = &grains->common->store->chunks.regions[i];
		const struct mls_data_region *data = &grains->space->segments.regions[i];

		if ((first >= chunks->start && end <= end_of_chunks(chunks)) ||
		    (first >= data->start && end <= data->end)) {
			return true;
		}
	}
	return false;
}

static bool
is_lent(const struct mls_grains *grains, uint64_t block, uint64_t count)
{
	for (uint64_t grain = block / grains->grain_blocks; start_of(grains, grain) < block + count;
	     grain++) {
		if (grains->states[grain] != MLS_GRAIN_LENT) {
			return false;
		}
	}
	return true;
}

bool
mls_grain_is_free(const struct mls_grains *grains, uint64_t grain)
{
	if (grains->states[grain] == MLS_GRAIN_LENT) {
		FOR_CHUNKS(chunk, grains, start_of(grains, grain), start_of(grains, grain + 1))
		{
			if (is_lent(grains, chunk.start, chunk.blocks) &&
			    mls_chunks_are_taken(&grains->common->store->chunks, &chunk)) {
				return false;
			}
		}
	}
	return mls_grain_data(grains, grain).busy == 0;
}

/* To its allocator, a withheld chunk is one in use. */
static void
withhold_chunk(struct mls_grains *grains, struct mls_extent chunk, bool withheld)
{
	struct mls_chunks *chunks = &grains->common->store->chunks;

	if (withheld) {
		bool was_free = mls_chunks_claim(chunks, &chunk);

		assert(was_free);
		grains->withheld_chunk_blocks += chunk.blocks;
	} else {
		grains->withheld_chunk_blocks -= chunk.blocks;
		mls_chunks_give(chunks, &chunk, 0);
	}
}

/* While the grain counts as lent. */
static void
withhold_contents(struct mls_grains *grains, uint64_t grain, bool withheld)
{
	FOR_CHUNKS(chunk, grains, start_of(grains, grain), start_of(grains, grain + 1))
	{
		if (is_lent(grains, chunk.start, chunk.blocks)) {
			withhold_chunk(grains, chunk, withheld);
		}
	}
	MLS_FOR_GRAIN_SEGMENTS(span, grains, grain)
	{
		if (is_lent(grains, span.start, span.blocks)) {
			mls_space_withhold(grains->space, span, withheld);
		}
	}
}

static void
record_state(struct mls_grains *grains, uint64_t grain, enum mls_grain_state state)
{
	const int change = (state >= MLS_GRAIN_TAKEN) - mls_grain_is_in_use(grains, grain);

	grains->states[grain] = state;
	grains->in_use += change;
	grains->in_use_for_data += mls_grain_data(grains, grain).blocks > 0 ? change : 0;
	grains->top = mls_max(grains->top, change > 0 ? grain + 1 : 0);
	while (change < 0 && grains->top > 0 && !mls_grain_is_in_use(grains, grains->top - 1)) {
		grains->top--;
	}
}

void
mls_grain_set_state(struct mls_grains *grains, uint64_t grain, enum mls_grain_state state)
{
	if (grains->states[grain] == MLS_GRAIN_LENT) {
		withhold_contents(grains, grain, true);
	}
	record_state(grains, grain, state);
	if (state == MLS_GRAIN_LENT) {
		withhold_contents(grains, grain, false);
	}
}

void
mls_grains_doubt_returned(struct mls_grains *grains)
{
	for (uint64_t grain = 0; grain < grains->count; grain++) {
		if (grains->states[grain] == MLS_GRAIN_RETURNED) {
			grains->states[grain] = MLS_GRAIN_DIRTY;
		}
		if (grain % GRAINS_PER_PAUSE == GRAINS_PER_PAUSE - 1) {
			mls_fiber_pause();
		}
	}
}

static void
mark_in_use(struct mls_grains *grains, uint64_t block, uint64_t count, enum mls_grain_state state)
{
	for (uint64_t grain = block / grains->grain_blocks; start_of(grains, grain) < block + count;
	     grain++) {
		grains->states[grain] = mls_max(grains->states[grain], state);
	}
}

/* Where segments do not line up with units, few of a larger grain's are shared with the next. */
static uint32_t
grain_size(uint32_t unit, uint32_t segment)
{
	const bool aligned = unit % segment == 0 || segment % unit == 0;

	return mls_div_up(aligned ? segment : 4 * segment, unit) * unit;
}

static int
extend_map(struct mls_grains *grains)
{
	const struct mls_segments *segments = &grains->space->segments;
	const struct mls_data_region *last = &segments->regions[segments->region_count - 1];
	uint64_t count;
	uint8_t *states;

	if (grains->count == 0) {
		grains->grain_blocks = grain_size(grains->base->unit_blocks, 1u << last->shift);
	}
	count = mls_div_up(last->end, grains->grain_blocks);
	states = realloc(grains->states, count);
	if (!states) {
		return -ENOMEM;
	}
	memset(states + grains->count, MLS_GRAIN_DIRTY, count - grains->count);
	grains->states = states;
	grains->count = count;
	grains->end = last->end;
	grains->regions = segments->region_count;
	return 0;
}

int
mls_grains_add_regions(struct mls_grains *grains)
{
	const struct mls_segments *segments = &grains->space->segments;
	const uint64_t first = grains->end;
	int rc = extend_map(grains);

	if (rc != 0) {
		return rc;
	}
	FOR_CHUNKS(chunk, grains, first, grains->end)
	{
		if (mls_chunks_are_taken(&grains->common->store->chunks, &chunk)) {
			mark_in_use(grains, chunk.start, chunk.blocks, MLS_GRAIN_LENT);
		}
	}
	FOR_CHUNKS(chunk, grains, first, grains->end)
	{
		if (!is_lent(grains, chunk.start, chunk.blocks)) {
			withhold_chunk(grains, chunk, true);
		}
	}
	for (struct mls_span span = mls_segment_from(segments, first);
	     span.number != MLS_NO_SEGMENT;
	     span = mls_segment_from(segments, span.start + span.blocks)) {
		if (segments->table[span.number].busy > 0) {
			mark_in_use(grains, span.start, span.blocks, MLS_GRAIN_TAKEN);
		}
		if (!is_lent(grains, span.start, span.blocks)) {
			mls_space_withhold(grains->space, span, true);
		}
	}
	grains->in_use = grains->in_use_for_data = 0;
	for (uint64_t grain = 0; grain < grains->count; grain++) {
		const enum mls_grain_state state = grains->states[grain];

		if (state >= MLS_GRAIN_TAKEN) {
			grains->states[grain] = MLS_GRAIN_DIRTY;
			record_state(grains, grain, state);
		}
	}
	return 0;
}

void
mls_grains_destroy(struct mls_grains *grains)
{
	free(grains->states);
}

static int
write_zeroes(struct mls_grains *grains, uint64_t block)
{
	struct mls_disk *disk = grains->common->disk;
	void *zeroes = mls_disk_alloc(disk, 1);
	int rc;

	if (!zeroes) {
		return -ENOSPC;
	}
	rc = mls_disk_write(disk, MLS_CAUSE_JOURNAL, block, 1, memset(zeroes, 0, MLS_BLOCK_SIZE));
	mls_disk_free(disk, zeroes);
	return rc == 0 ? 0 : -ENOSPC;
}

/* Writes to a free block of a unit that is withheld. One that has none needs no more storage. */
static int
touch_unit(struct mls_grains *grains, uint64_t first, uint64_t end)
{
	const struct mls_segments *segments = &grains->space->segments;
	const struct mls_extent chunk = chunk_from(grains, first);

	if (chunk.start < end) {
		return write_zeroes(grains, mls_max(chunk.start, first));
	}
	for (uint64_t block = first; block < end; block++) {
		const struct mls_span span = mls_segment_from(segments, block);

		block = mls_max(block, span.start);
		if (span.number == MLS_NO_SEGMENT || block >= end) {
			break;
		}
		if (mls_bvt_load(grains->space, (mls_hba){block}) != 0 ||
		    mls_is_rebuilding(grains->maintenance)) {
			return -EAGAIN;
		}
		if (mls_space_is_free(grains->space, (mls_hba){block})) {
			return write_zeroes(grains, block);
		}
	}
	return 0;
}

int
mls_grain_allocate(struct mls_grains *grains, uint64_t grain)
{
	const uint32_t unit = grains->base->unit_blocks;
	const uint64_t first = start_of(grains, grain);
	const uint64_t end = mls_min(start_of(grains, grain + 1), grains->end);
	int rc = 0;

	assert(grains->states[grain] != MLS_GRAIN_LENT);
	if (grains->base->allocate) {
		return mls_grains_allocate_fixed(grains, first, end - first, false);
	}
	for (uint64_t block = first; block < end && rc == 0; block += unit) {
		rc = touch_unit(grains, block, block + unit);
	}
	return rc;
}

int
mls_grains_allocate_fixed(struct mls_grains *grains, uint64_t block, uint64_t count, bool blank)
{
	const uint32_t unit = grains->base->unit_blocks;
	int rc = 0;

	if (grains->base->allocate) {
		rc = grains->base->allocate(grains->base, block, count) == 0 ? 0 : -ENOSPC;
		mls_fiber_pause();
		return rc;
	}
	for (uint64_t at = block; blank && at < block + count && rc == 0; at += unit - at % unit) {
		rc = write_zeroes(grains, at);
	}
	return rc;
}

int
mls_grains_return(struct mls_grains *grains, uint64_t first, uint64_t count)
{
	for (uint64_t grain = first; grain < first + count; grain++) {
		mls_grain_set_state(grains, grain, MLS_GRAIN_RETURNED);
	}
	return mls_disk_unmap(grains->common->disk, start_of(grains, first),
			      count * grains->grain_blocks);
}
