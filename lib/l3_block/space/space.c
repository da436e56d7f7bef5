/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/space/space.h"

int
mls_space_add_region(struct mls_space *space, uint64_t start, uint32_t segment_blocks,
		     uint32_t count)
{
	uint64_t page_count = mls_div_up(start + (uint64_t)count * segment_blocks, MLS_PAGE_BLOCKS);
	struct mls_bvt_page **pages = calloc(page_count, sizeof(struct mls_bvt_page *));

	if (!pages) {
		return -ENOMEM;
	}
	if (space->pages) {
		memcpy(pages, space->pages, space->page_count * sizeof(struct mls_bvt_page *));
	}
	free(space->pages);
	space->pages = pages;
	space->page_count = page_count;
	return mls_segments_add_region(&space->segments, start, segment_blocks, count);
}

void
mls_space_destroy(struct mls_space *space)
{
	for (uint64_t i = 0; i < space->page_count; i++) {
		struct mls_bvt_page *page = space->pages[i];

		if (page) {
			free(page->held[0]);
			free(page->held[1]);
			free(page->placed);
			free(page);
		}
	}
	free(space->pages);
	free(space->spare_map);
	mls_segments_destroy(&space->segments);
}

size_t
mls_space_memory(const struct mls_space *space)
{
	return space->segments.count * sizeof(struct mls_segment) +
	       space->page_count * sizeof(void *) +
	       space->loaded_pages * sizeof(struct mls_bvt_page) +
	       space->extra_maps * MLS_PAGE_BYTES;
}

static inline uint32_t
word_of(uint64_t block)
{
	return block % MLS_PAGE_BLOCKS / 64;
}

static inline uint64_t
map_word(const uint64_t *map, uint32_t word)
{
	return map ? map[word] : 0;
}

/* The blocks of a word that are busy whether or not they are valid. */
static inline uint64_t
kept_word(const struct mls_bvt_page *page, uint32_t word)
{
	return map_word(page->held[0], word) | map_word(page->held[1], word) |
	       map_word(page->placed, word);
}

static int
hold_page(struct mls_space *space, struct mls_bvt_page *page)
{
	uint64_t *copy = malloc(MLS_PAGE_BYTES);

	if (!copy) {
		return -ENOMEM;
	}
	page->held[space->cut] = memcpy(copy, page->valid, MLS_PAGE_BYTES);
	page->next_held[space->cut] = space->held_pages[space->cut];
	space->held_pages[space->cut] = page;
	space->extra_maps++;
	return 0;
}

int
mls_space_set_word(struct mls_space *space, mls_hba hba, uint64_t bits)
{
	struct mls_bvt_page *page = mls_space_page(space, hba.block);
	uint32_t word = word_of(hba.block);
	uint64_t old = page->valid[word];
	uint64_t kept;

	if (!page->held[space->cut] && !space->replaying && hold_page(space, page) != 0) {
		return -ENOMEM;
	}
	kept = kept_word(page, word);
	page->valid[word] = bits;
	mls_bit_set(page->dirty, word);
	mls_segment_change(&space->segments, mls_segment_of(&space->segments, hba),
			   __builtin_popcountll(bits) - __builtin_popcountll(old),
			   __builtin_popcountll(bits | kept) - __builtin_popcountll(old | kept));
	return 0;
}

int
mls_space_set(struct mls_space *space, mls_hba hba, bool valid)
{
	uint64_t old = mls_space_page(space, hba.block)->valid[word_of(hba.block)];
	uint64_t bits = valid ? old | mls_bit(hba.block) : old & ~mls_bit(hba.block);
	int rc = mls_space_set_word(space, hba, bits);

	return rc == 0 && bits == old ? -EALREADY : rc;
}

static void
clear_placed(struct mls_space *space, struct mls_bvt_page *page, uint32_t word, uint64_t bits)
{
	assert((page->placed[word] & bits) == bits);
	page->placed[word] &= ~bits;
	space->placed_blocks -= __builtin_popcountll(bits);
	page->placed_count -= __builtin_popcountll(bits);
	if (page->placed_count == 0) {
		free(space->spare_map);
		space->spare_map = page->placed;
		page->placed = NULL;
		space->extra_maps--;
	}
}

int
mls_space_confirm(struct mls_space *space, const struct mls_record *records, uint32_t count)
{
	int rc = 0;

	/* Places come in ascending runs, so many share a word. */
	for (uint32_t i = 0; i < count;) {
		mls_hba hba = mls_record_hba(&records[i]);
		uint32_t word = word_of(hba.block);
		uint64_t bits = 0;

		for (; i < count; i++) {
			if (!mls_record_adds_block(&records[i])) {
				continue;
			}
			if (mls_record_hba(&records[i]).block / 64 != hba.block / 64) {
				break;
			}
			bits |= mls_bit(mls_record_hba(&records[i]).block);
		}
		if (bits != 0) {
			struct mls_bvt_page *page = mls_space_page(space, hba.block);

			assert((page->valid[word] & bits) == 0);
			rc = rc != 0 ? rc
				     : mls_space_set_word(space, hba, page->valid[word] | bits);
			clear_placed(space, page, word, bits);
		}
	}
	return rc;
}

void
mls_space_unplace(struct mls_space *space, mls_hba hba)
{
	clear_placed(space, mls_space_page(space, hba.block), word_of(hba.block),
		     mls_bit(hba.block));
	mls_segment_change(&space->segments, mls_segment_of(&space->segments, hba), 0, -1);
}

void
mls_space_park_head(struct mls_space *space, enum mls_head head)
{
	if (space->heads[head].open.number != MLS_NO_SEGMENT) {
		mls_segment_leave(&space->segments, space->heads[head].open);
	}
	space->heads[head] = (struct mls_write_head){0};
}

/* Whole free segments come first, but for an emptiest one that only filling its gaps can use. */
static bool
open_segment(struct mls_space *space, enum mls_head head)
{
	struct mls_segments *segments = &space->segments;
	struct mls_write_head *at = &space->heads[head];
	uint32_t number = mls_segment_pick_victim(segments, at->open.number);
	bool by_choice = segments->table[number].stuck && head != MLS_HEAD_DEFRAG;

	if (!by_choice && segments->free_count > 0) {
		number = mls_segment_pick_free(segments);
		by_choice = true;
	} else {
		number = number != MLS_NO_SEGMENT
				 ? number
				 : mls_segment_pick_victim(segments, MLS_NO_SEGMENT);
		if (number == MLS_NO_SEGMENT) {
			return false;
		}
		space->gap_segments++;
	}
	mls_space_park_head(space, head);
	at->open = mls_segment_span(segments, number);
	at->next = at->open.start;
	at->makeshift = !by_choice;
	mls_segment_enter(segments, at->open, head);
	return true;
}

/* Returns how many of the records the rest of the open segment took, or -ENOMEM. */
static int
place_in_open_segment(struct mls_space *space, struct mls_write_head *at,
		      struct mls_record *records, uint32_t count)
{
	struct mls_bvt_page *page = mls_space_page(space, at->next);
	const uint64_t end = at->open.start + at->open.blocks;
	uint32_t placed = 0;

	while (placed < count && at->next < end) {
		uint32_t word = word_of(at->next);
		uint64_t base = at->next - at->next % 64;
		uint64_t gaps = ~(page->valid[word] | kept_word(page, word)) & -mls_bit(at->next);

		if (gaps != 0 && !page->placed) {
			page->placed =
				space->spare_map ? space->spare_map : calloc(1, MLS_PAGE_BYTES);
			if (!page->placed) {
				return -ENOMEM;
			}
			space->spare_map = NULL;
			space->extra_maps++;
		}
		for (; gaps != 0 && placed < count; gaps &= gaps - 1) {
			mls_hba hba = {base + __builtin_ctzll(gaps)};

			page->placed[word] |= mls_bit(hba.block);
			mls_record_set_hba(&records[placed++], hba);
		}
		at->next = base + (gaps != 0 ? __builtin_ctzll(gaps) : 64);
	}
	page->placed_count += placed;
	space->placed_blocks += placed;
	mls_segment_change(&space->segments, at->open, 0, (int)placed);
	return (int)placed;
}

int
mls_space_place(struct mls_space *space, enum mls_head head, struct mls_record *records,
		uint32_t count)
{
	struct mls_write_head *at = &space->heads[head];

	if (at->makeshift && space->segments.free_count > 0) {
		mls_space_leave_segment(space, head);
	}
	for (;;) {
		int rc;

		if (at->next == at->open.start + at->open.blocks && !open_segment(space, head)) {
			return -ENOSPC;
		}
		rc = mls_space_page(space, at->next)
			     ? place_in_open_segment(space, at, records, count)
			     : -EAGAIN;
		if (rc != 0) {
			return rc;
		}
	}
}

static void
park_heads_in(struct mls_space *space, struct mls_span span)
{
	for (enum mls_head head = 0; head < MLS_HEADS; head++) {
		if (space->heads[head].open.number == span.number) {
			mls_space_park_head(space, head);
		}
	}
}

bool
mls_space_is_free(const struct mls_space *space, mls_hba hba)
{
	const struct mls_bvt_page *page = mls_space_page(space, hba.block);
	const uint32_t word = word_of(hba.block);

	return !((page->valid[word] | kept_word(page, word)) & mls_bit(hba.block));
}

void
mls_space_withhold(struct mls_space *space, struct mls_span span, bool withheld)
{
	if (withheld) {
		park_heads_in(space, span);
	}
	mls_segment_set_withheld(&space->segments, span, withheld);
}

void
mls_space_cut(struct mls_space *space)
{
	space->cut = !space->cut;
	assert(!space->held_pages[space->cut]);
}

static void
release_page(struct mls_space *space, struct mls_bvt_page *page, unsigned cut)
{
	uint64_t *held = page->held[cut];

	page->held[cut] = NULL;
	for (uint32_t word = 0; word < MLS_PAGE_WORDS; word++) {
		uint64_t freed = held[word] & ~page->valid[word];

		if (freed != 0) {
			mls_hba hba = {(page->number << MLS_PAGE_SHIFT) + 64 * (uint64_t)word};

			mls_segment_change(&space->segments, mls_segment_of(&space->segments, hba),
					   0,
					   -__builtin_popcountll(freed & ~kept_word(page, word)));
		}
	}
	free(held);
	space->extra_maps--;
}

void
mls_space_durable(struct mls_space *space)
{
	unsigned cut = !space->cut;

	while (space->held_pages[cut]) {
		struct mls_bvt_page *page = space->held_pages[cut];

		space->held_pages[cut] = page->next_held[cut];
		release_page(space, page, cut);
		mls_fiber_pause();
	}
}

int
mls_space_unmap_segment(struct mls_space *space, struct mls_disk *disk, struct mls_span span)
{
	struct mls_segments *segments = &space->segments;
	int rc;

	park_heads_in(space, span);
	mls_segment_change(segments, span, 0, (int)span.blocks);
	space->placed_blocks += span.blocks;
	space->unmapping = true;
	rc = mls_disk_unmap(disk, span.start, span.blocks);
	space->unmapping = false;
	space->placed_blocks -= span.blocks;
	mls_segment_change(segments, span, 0, -(int)span.blocks);
	segments->table[span.number].to_unmap = false;
	segments->to_unmap_count--;
	return rc;
}
