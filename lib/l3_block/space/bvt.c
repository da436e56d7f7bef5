/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/space/bvt.h"

#include "l2_index/scan.h"

#define COUNT_KEYS (UINT64_C(1) << 40)
#define RESIDENT_PAGES 256u

struct loader {
	struct mls_scan scan;
	struct mls_space *space;
	struct mls_bvt_page *page;
	bool damaged;
};

static void
set_count(struct mls_space *space, struct mls_span span, uint32_t count)
{
	int change = (int)count - space->segments.table[span.number].valid;

	mls_segment_change(&space->segments, span, change, change);
}

/* Where counts are lost, the segments count as full until their page is loaded. */
static int
take_counts(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct loader *loader = MLS_CONTAINER(scan, struct loader, scan);
	const struct mls_segments *segments = &loader->space->segments;

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		uint64_t first = (mls_record_key(record) - COUNT_KEYS) * 64;
		uint64_t end = (mls_record_end(record) - COUNT_KEYS) * 64;
		struct mls_span span = mls_segment_from(segments, first);

		if (mls_record_kind(record) == MLS_PUT && span.start == first &&
		    mls_record_word(record) <= span.blocks && span.number != MLS_NO_SEGMENT) {
			set_count(loader->space, span, mls_record_word(record));
			continue;
		}
		loader->damaged = true;
		for (; span.number != MLS_NO_SEGMENT && span.start < end;
		     span = mls_segment_from(segments, span.start + span.blocks)) {
			set_count(loader->space, span, span.blocks);
		}
	}
	return 0;
}

int
mls_bvt_load_counts(struct mls_space *space)
{
	struct loader loader = {
		.scan = {.family = MLS_FAMILY_WORDS,
			 .first = COUNT_KEYS,
			 .end = 2 * COUNT_KEYS,
			 .visit = take_counts},
		.space = space,
	};
	int rc = mls_index_scan(space->index, &loader.scan);

	if (rc == 0 && loader.damaged) {
		space->damaged(space->arg);
	}
	return rc;
}

static int
take_words(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct loader *loader = MLS_CONTAINER(scan, struct loader, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		bool known = mls_record_kind(record) == MLS_PUT;

		loader->damaged |= !known;
		for (uint64_t key = mls_record_key(record); key < mls_record_end(record); key++) {
			if (mls_segment_of(&loader->space->segments, (mls_hba){key * 64}).number) {
				loader->page->valid[key - scan->first] =
					known ? mls_record_word(record) : UINT64_MAX;
			}
		}
	}
	return 0;
}

/* The segment of a page that follows `span`; with no span, its first. */
static struct mls_span
next_in_page(const struct mls_space *space, uint64_t number, struct mls_span span)
{
	span = mls_segment_from(&space->segments,
				mls_max(number << MLS_PAGE_SHIFT, span.start + span.blocks));
	return span.start >> MLS_PAGE_SHIFT == number ? span : (struct mls_span){0};
}

#define FOR_SEGMENTS(span, space, page_number)                                                     \
	for (struct mls_span span = next_in_page(space, page_number, (struct mls_span){0});        \
	     (span).number != MLS_NO_SEGMENT; (span) = next_in_page(space, page_number, span))

bool
mls_bvt_page_in_use(const struct mls_space *space, uint64_t number)
{
	FOR_SEGMENTS(span, space, number) {
		if (space->segments.table[span.number].valid > 0) {
			return true;
		}
	}
	return false;
}

/* After a crash in mid-checkpoint the counts may be older than the words, so the words decide. */
static void
recount(struct mls_space *space, const struct mls_bvt_page *page)
{
	FOR_SEGMENTS(span, space, page->number) {
		const uint64_t *words = &page->valid[span.start % MLS_PAGE_BLOCKS / 64];
		uint32_t count = 0;

		for (uint32_t i = 0; i < span.blocks / 64; i++) {
			count += __builtin_popcountll(words[i]);
		}
		set_count(space, span, count);
	}
}

static int
load_page(struct mls_space *space, uint64_t number)
{
	struct loader loader = {
		.scan = {.family = MLS_FAMILY_WORDS,
			 .first = number * MLS_PAGE_WORDS,
			 .end = (number + 1) * MLS_PAGE_WORDS,
			 .visit = take_words},
		.space = space,
		.page = calloc(1, sizeof(*loader.page)),
	};
	int rc = 0;

	if (!loader.page) {
		return -ENOMEM;
	}
	loader.page->number = number;
	if (mls_bvt_page_in_use(space, number)) {
		rc = mls_index_scan(space->index, &loader.scan);
	}
	if (rc != 0) {
		free(loader.page);
		return rc;
	}
	space->pages[number] = loader.page;
	space->loaded_pages++;
	recount(space, loader.page);
	if (loader.damaged) {
		space->damaged(space->arg);
	}
	return 0;
}

int
mls_bvt_load(struct mls_space *space, mls_hba hba)
{
	int rc = 0;

	if (!mls_space_page(space, hba.block)) {
		mls_mutex_lock(&space->loading);
		if (!mls_space_page(space, hba.block)) {
			rc = load_page(space, hba.block >> MLS_PAGE_SHIFT);
		}
		mls_mutex_unlock(&space->loading);
	}
	return rc;
}

static void
add_value(struct mls_run *run, uint64_t key, uint64_t value)
{
	mls_run_add(run, key, value != 0 ? MLS_PUT : MLS_HOLE, value);
}

static void
add_words(struct mls_run *run, const struct mls_bvt_page *page)
{
	for (uint32_t i = 0; i < MLS_COUNT_OF(page->dirty); i++) {
		for (uint64_t bits = page->dirty[i]; bits != 0; bits &= bits - 1) {
			uint32_t word = i * 64 + __builtin_ctzll(bits);

			add_value(run, page->number * MLS_PAGE_WORDS + word, page->valid[word]);
		}
	}
}

static void
add_counts(struct mls_run *run, const struct mls_space *space, const struct mls_bvt_page *page)
{
	FOR_SEGMENTS(span, space, page->number) {
		uint32_t word = span.start % MLS_PAGE_BLOCKS / 64;
		uint64_t mask = UINT64_MAX >> (64 - span.blocks / 64) << word % 64;

		if (page->dirty[word / 64] & mask) {
			add_value(run, COUNT_KEYS + span.start / 64,
				  space->segments.table[span.number].valid);
		}
	}
}

static uint64_t
dirty_words(const struct mls_bvt_page *page)
{
	uint64_t count = 0;

	for (uint32_t i = 0; page && i < MLS_COUNT_OF(page->dirty); i++) {
		count += __builtin_popcountll(page->dirty[i]);
	}
	return count;
}

int
mls_bvt_take_changes(struct mls_space *space, struct mls_run *run)
{
	uint64_t words = 0;

	for (uint64_t i = 0; i < space->page_count; i++) {
		words += dirty_words(space->pages[i]);
	}
	if (mls_run_reserve(run, words + mls_min(words, space->segments.count)) != 0) {
		return -ENOMEM;
	}
	for (uint64_t i = 0; i < space->page_count; i++) {
		if (space->pages[i]) {
			add_words(run, space->pages[i]);
			mls_fiber_pause();
		}
	}
	for (uint64_t i = 0; i < space->page_count; i++) {
		if (space->pages[i]) {
			add_counts(run, space, space->pages[i]);
			memset(space->pages[i]->dirty, 0, sizeof(space->pages[i]->dirty));
			mls_fiber_pause();
		}
	}
	return 0;
}

void
mls_bvt_evict(struct mls_space *space)
{
	for (uint64_t i = 0; i < space->page_count && space->loaded_pages > RESIDENT_PAGES; i++) {
		struct mls_bvt_page *page = space->pages[i];

		if (page && !page->held[0] && !page->held[1] && !page->placed &&
		    dirty_words(page) == 0) {
			free(page);
			space->pages[i] = NULL;
			space->loaded_pages--;
		}
	}
}
