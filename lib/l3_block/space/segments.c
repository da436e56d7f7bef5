/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/space/segments.h"

int
mls_segments_add_region(struct mls_segments *segments, uint64_t start, uint32_t segment_blocks,
			uint32_t count)
{
	uint32_t regions = atomic_load(&segments->region_count);
	struct mls_segment *table = calloc((size_t)segments->count + count + 1, sizeof(*table));

	assert(regions < MLS_MAX_REGIONS && start % segment_blocks == 0);
	if (!table) {
		return -ENOMEM;
	}
	if (segments->table) {
		memcpy(table, segments->table, ((size_t)segments->count + 1) * sizeof(*table));
	}
	free(segments->table);
	segments->table = table;
	segments->regions[regions] = (struct mls_data_region){
		.start = start,
		.end = start + (uint64_t)count * segment_blocks,
		.shift = __builtin_ctz(segment_blocks),
		.first_segment = segments->count + 1,
	};
	segments->count += count;
	segments->last_usable = segments->count;
	segments->free_count += count;
	segments->free_blocks += (uint64_t)count * segment_blocks;
	segments->total_blocks += (uint64_t)count * segment_blocks;
	atomic_store(&segments->region_count, regions + 1);
	return 0;
}

void
mls_segments_destroy(struct mls_segments *segments)
{
	free(segments->table);
}

struct mls_span
mls_segment_span(const struct mls_segments *segments, uint32_t number)
{
	const struct mls_data_region *region = &segments->regions[segments->region_count - 1];

	assert(number != MLS_NO_SEGMENT && number <= segments->count);
	while (region->first_segment > number) {
		region--;
	}
	return (struct mls_span){
		.number = number,
		.blocks = UINT32_C(1) << region->shift,
		.start = region->start +
			 ((uint64_t)(number - region->first_segment) << region->shift),
	};
}

struct mls_span
mls_segment_from(const struct mls_segments *segments, uint64_t block)
{
	for (uint32_t i = 0; i < segments->region_count; i++) {
		const struct mls_data_region *region = &segments->regions[i];

		if (block < region->end) {
			return mls_segment_of(segments, (mls_hba){mls_max(block, region->start)});
		}
	}
	return (struct mls_span){0};
}

static void
move_to_list(struct mls_segments *segments, uint32_t number, uint8_t list)
{
	struct mls_segment *table = segments->table;
	struct mls_segment *segment = &table[number];

	/* Entry 0 is no segment, and soaks up the writes to a missing neighbour. */
	if (segment->list != 0) {
		table[segment->next].previous = segment->previous;
		table[segment->previous].next = segment->next;
		if (segment->previous == MLS_NO_SEGMENT) {
			segments->lists[segment->list - 1] = segment->next;
		}
	}
	segment->list = list;
	if (list != 0) {
		segment->previous = MLS_NO_SEGMENT;
		segment->next = segments->lists[list - 1];
		table[segment->next].previous = number;
		segments->lists[list - 1] = number;
	}
}

static void
relist(struct mls_segments *segments, struct mls_span span)
{
	const struct mls_segment *segment = &segments->table[span.number];
	uint32_t room = span.blocks - segment->busy;
	uint8_t list = 0;

	if (segment->busy > 0 && room > 0 && !segment->withheld) {
		list = segment->draining || segment->heads > 0
			       ? 1
			       : 1 + (room * MLS_ROOM_CLASSES >> __builtin_ctz(span.blocks));
	}
	if (list != segment->list) {
		move_to_list(segments, span.number, list);
	}
}

void
mls_segment_set_draining(struct mls_segments *segments, struct mls_span span, bool draining)
{
	struct mls_segment *segment = &segments->table[span.number];

	segments->draining_blocks -= segment->draining ? span.blocks : 0;
	segments->draining_blocks += draining ? span.blocks : 0;
	segment->draining = draining;
	relist(segments, span);
}

void
mls_segment_enter(struct mls_segments *segments, struct mls_span span, unsigned head)
{
	struct mls_segment *segment = &segments->table[span.number];

	segments->opened_blocks += span.blocks;
	segment->heads++;
	segment->opened_by = head;
	segment->opened_at = mls_segments_clock(segments);
	segment->stuck = false;
	mls_segment_set_draining(segments, span, false);
}

void
mls_segment_leave(struct mls_segments *segments, struct mls_span span)
{
	segments->table[span.number].heads--;
	relist(segments, span);
}

/* Adds a segment's room to the sums, or with -1 takes it out. */
static void
count_room(struct mls_segments *segments, struct mls_span span, int sign)
{
	const struct mls_segment *segment = &segments->table[span.number];
	const int64_t room = sign * (int64_t)(span.blocks - segment->busy);

	if (segment->withheld) {
		segments->withheld_room += room;
		segments->withheld_free_count += segment->busy == 0 ? sign : 0;
	} else if (segment->busy == 0) {
		segments->free_count += sign;
		segments->free_blocks += room;
	}
}

void
mls_segment_set_withheld(struct mls_segments *segments, struct mls_span span, bool withheld)
{
	count_room(segments, span, -1);
	segments->table[span.number].withheld = withheld;
	count_room(segments, span, 1);
	segments->last_usable = mls_max(segments->last_usable, withheld ? 0 : span.number);
	relist(segments, span);
}

void
mls_segment_change(struct mls_segments *segments, struct mls_span span, int valid, int busy)
{
	struct mls_segment *segment = &segments->table[span.number];

	segment->valid += valid;
	segments->valid_blocks += valid;
	if (busy == 0) {
		return;
	}
	count_room(segments, span, -1);
	if (segment->busy == 0) {
		segments->to_unmap_count -= segment->to_unmap;
		segment->to_unmap = false;
	}
	segment->busy += busy;
	segments->busy_blocks += busy;
	assert(segment->valid <= segment->busy && segment->busy <= span.blocks);

	count_room(segments, span, 1);
	if (segment->busy == 0) {
		segments->to_unmap_count++;
		segment->to_unmap = true;
		segment->stuck = false;
		mls_segment_set_draining(segments, span, false);
	}
	relist(segments, span);
}

uint32_t
mls_segment_pick_free(struct mls_segments *segments)
{
	if (segments->free_count == 0) {
		return MLS_NO_SEGMENT;
	}
	while (segments->table[segments->last_usable].withheld) {
		segments->last_usable--;
	}
	do {
		segments->cursor = segments->cursor % segments->last_usable + 1;
	} while (segments->table[segments->cursor].busy != 0 ||
		 segments->table[segments->cursor].withheld);
	return segments->cursor;
}

uint32_t
mls_segment_pick_victim(const struct mls_segments *segments, uint32_t avoid)
{
	for (unsigned list = MLS_ROOM_CLASSES; list-- > 0;) {
		for (uint32_t number = segments->lists[list]; number != MLS_NO_SEGMENT;
		     number = segments->table[number].next) {
			if (number != avoid) {
				return number;
			}
		}
	}
	return MLS_NO_SEGMENT;
}
