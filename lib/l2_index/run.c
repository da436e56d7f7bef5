/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/run.h"

#include "base/fiber.h"

#define DIGIT_BITS 10u
#define DIGITS (1u << DIGIT_BITS)
#define ITEMS_PER_PAUSE 4096u
#define PREFETCH_DISTANCE 16u
#define MOST_STRETCHES 1024u

_Static_assert(MLS_KEY_LIMIT <= UINT64_C(1) << (64 - MLS_ENTRY_BITS),
	       "a key and an index in a word");

static void
pause_now_and_then(size_t i)
{
	if (i % ITEMS_PER_PAUSE == 0) {
		mls_fiber_pause();
	}
}

/* Lists the entries newest first, and returns the bits in which their keys differ. */
static uint64_t
select_entries(struct mls_run *run, const struct mls_selection *selection)
{
	uint64_t differing = 0;
	size_t count = 0;

	for (uint32_t i = selection->count; i-- > 0;) {
		const uint8_t *record = selection->entries[i].record.bytes;
		uint64_t key =
			selection->reversed ? mls_reverse_key(record) : mls_record_key(record);

		if (key >= selection->first && key < selection->end &&
		    (!selection->reversed || mls_record_kind(record) == MLS_PUT)) {
			run->order[count] = key << MLS_ENTRY_BITS | i;
			differing |= run->order[count++] ^ run->order[0];
		}
		pause_now_and_then(i);
	}
	run->count = count;
	return differing >> MLS_ENTRY_BITS;
}

/* One stable pass of a radix sort. */
static void
distribute(uint64_t *to, const uint64_t *from, size_t count, unsigned shift)
{
	uint32_t starts[DIGITS] = {0};
	uint32_t total = 0;

	for (size_t i = 0; i < count; i++) {
		starts[from[i] >> shift & (DIGITS - 1)]++;
		pause_now_and_then(i);
	}
	for (unsigned digit = 0; digit < DIGITS; digit++) {
		total += starts[digit];
		starts[digit] = total - starts[digit];
	}
	for (size_t i = 0; i < count; i++) {
		to[starts[from[i] >> shift & (DIGITS - 1)]++] = from[i];
		pause_now_and_then(i);
	}
}

/* Part of the list in which the keys fall, as they do where entries came in ascending order. */
struct stretch {
	uint64_t lowest;
	uint32_t start;
	uint32_t end;
};

static int
by_lowest(const void *a, const void *b)
{
	const struct stretch *left = a;
	const struct stretch *right = b;

	return (left->lowest > right->lowest) - (left->lowest < right->lowest);
}

/*
 * Sequential writes, and the places that any writes get, come in a few stretches that do not
 * overlap. Those need only be put in order. False, with nothing done, if the list is not like that.
 */
static bool
join_stretches(uint64_t *to, const struct mls_run *run)
{
	const uint64_t *from = run->order;
	const size_t count = run->count;
	struct stretch stretches[MOST_STRETCHES];
	size_t found = 0;

	for (size_t start = 0, end = 1; start < count; start = end++) {
		for (; end < count && from[end] >> MLS_ENTRY_BITS < from[end - 1] >> MLS_ENTRY_BITS;
		     end++) {
			pause_now_and_then(end);
		}
		if (found == MOST_STRETCHES) {
			return false;
		}
		stretches[found++] = (struct stretch){from[end - 1] >> MLS_ENTRY_BITS, start, end};
	}
	qsort(stretches, found, sizeof(*stretches), by_lowest);
	for (size_t i = 1; i < found; i++) {
		if (from[stretches[i - 1].start] >> MLS_ENTRY_BITS >= stretches[i].lowest) {
			return false;
		}
	}
	for (size_t i = 0; i < found; i++) {
		for (size_t at = stretches[i].end; at-- > stretches[i].start;) {
			*to++ = from[at];
			pause_now_and_then(at);
		}
	}
	return true;
}

int
mls_run_sort(struct mls_run *run, const struct mls_selection *selection)
{
	size_t size = ((size_t)selection->count + 1) * sizeof(uint64_t);
	uint64_t *spare = malloc(size);
	uint64_t differing;

	*run = (struct mls_run){
		.order = malloc(size),
		.entries = selection->entries,
		.settled = selection->settled,
		.reversed = selection->reversed,
	};
	if (!run->order || !spare) {
		free(spare);
		mls_run_free(run);
		return -ENOMEM;
	}
	differing = select_entries(run, selection);
	if (join_stretches(spare, run)) {
		free(run->order);
		run->order = spare;
		return 0;
	}
	for (unsigned shift = 0; differing >> shift != 0; shift += DIGIT_BITS) {
		uint64_t *sorted = spare;

		distribute(sorted, run->order, run->count, MLS_ENTRY_BITS + shift);
		spare = run->order;
		run->order = sorted;
	}
	free(spare);
	return 0;
}

int
mls_run_reserve(struct mls_run *run, size_t count)
{
	*run = (struct mls_run){.records = malloc((count + 1) * MLS_WORD_RECORD_SIZE)};
	return run->records ? 0 : -ENOMEM;
}

void
mls_run_add(struct mls_run *run, uint64_t key, enum mls_kind kind, uint64_t word)
{
	mls_record_make(run->records + run->count++ * MLS_WORD_RECORD_SIZE, MLS_WORD_RECORD_SIZE,
			key, kind | MLS_SETTLED, word);
}

void
mls_run_free(struct mls_run *run)
{
	free(run->records);
	free(run->order);
	*run = (struct mls_run){0};
}

uint64_t
mls_run_key(const struct mls_run *run, size_t position)
{
	if (position >= run->count) {
		return MLS_NO_KEY;
	}
	return run->order ? run->order[position] >> MLS_ENTRY_BITS
			  : mls_record_key(run->records + position * MLS_WORD_RECORD_SIZE);
}

static uint32_t
entry_at(const struct mls_run *run, size_t position)
{
	return run->order[position] & ((UINT32_C(1) << MLS_ENTRY_BITS) - 1);
}

void
mls_run_fetch(const struct mls_run *run, size_t position, size_t count, uint8_t *out)
{
	if (!run->order) {
		memcpy(out, run->records + position * MLS_WORD_RECORD_SIZE,
		       count * MLS_WORD_RECORD_SIZE);
		return;
	}
	for (size_t i = position; i < position + count; i++) {
		uint32_t index = entry_at(run, i);
		const uint8_t *record = run->entries[index].record.bytes;

		if (i + PREFETCH_DISTANCE < run->count) {
			const uint8_t *later =
				run->entries[entry_at(run, i + PREFETCH_DISTANCE)].record.bytes;

			mls_prefetch(later);
			mls_prefetch(later + MLS_RECORD_SIZE - 1);
		}
		if (run->reversed) {
			mls_record_make(out, MLS_WORD_RECORD_SIZE, mls_reverse_key(record),
					MLS_PUT | MLS_SETTLED, mls_record_key(record));
			out += MLS_WORD_RECORD_SIZE;
		} else {
			memcpy(out, record, MLS_RECORD_SIZE);
			out[0] |= index < run->settled ? MLS_SETTLED : 0;
			out += MLS_RECORD_SIZE;
		}
	}
}
