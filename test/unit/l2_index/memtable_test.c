/* SPDX-License-Identifier: BSD-3-Clause */

/* The memtable, and the runs that are sorted from it, against a search of its entries in order. */

#include "l2_index/run.h"
#include "unit/base/rig.h"

#define MOST 3000u

static struct mls_record g_records[MOST];

static uint64_t
key_of(uint32_t entry)
{
	return mls_record_key(g_records[entry].bytes);
}

/* The number, from 1, of the key's latest entry among the first `count`; or 0. */
static uint32_t
latest(uint64_t key, uint32_t count)
{
	while (count > 0 && key_of(count - 1) != key) {
		count--;
	}
	return count;
}

/* Keys repeat, and lie `stride` apart. */
static void
fill(struct mls_memtable *memtable, uint64_t stride)
{
	for (uint32_t i = 0; i < memtable->capacity; i++) {
		mls_record_make(g_records[i].bytes, MLS_RECORD_SIZE,
				rig_below(memtable->capacity) * stride % MLS_KEY_LIMIT,
				rig_below(4) ? MLS_PUT : MLS_HOLE, sim_next(&g_rig.rng));
	}
	while (memtable->count < memtable->capacity) {
		mls_memtable_add(memtable, &g_records[memtable->count],
				 mls_min(rig_below(40), memtable->capacity - memtable->count));
	}
}

static void
a_key_leads_to_its_latest_entry_and_that_to_the_one_before(void)
{
	static const uint32_t capacities[] = {2, 32, 33, 1024, 1025};

	for (unsigned i = 0; i < MLS_COUNT_OF(capacities); i++) {
		struct mls_memtable *memtable = mls_memtable_create(capacities[i]);

		for (uint64_t stride = 1; stride < MLS_KEY_LIMIT; stride *= 16) {
			fill(memtable, stride);
			for (uint32_t j = 0; j < memtable->count; j++) {
				uint64_t key = key_of(j) ^ j % 2;
				uint32_t number = latest(key, memtable->count);

				CHECK(mls_memtable_get(memtable, key) ==
				      (number ? memtable->entries[number - 1].record.bytes : NULL));
				CHECK_SAME(&memtable->entries[j], &g_records[j], MLS_RECORD_SIZE);
				CHECK_EQ(memtable->entries[j].previous, latest(key_of(j), j));
			}
			mls_memtable_clear(memtable);
			CHECK(!mls_memtable_get(memtable, key_of(0)));
		}
		mls_memtable_put(memtable);
	}
}

static int
by_key_then_newest(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a;
	uint32_t right = *(const uint32_t *)b;

	if (key_of(left) != key_of(right)) {
		return key_of(left) < key_of(right) ? -1 : 1;
	}
	return (int)right - (int)left;
}

static void
a_run_has_its_range_by_key_and_newest_first(void)
{
	static uint32_t order[MOST];

	for (uint64_t stride = 1; stride < MLS_KEY_LIMIT; stride = stride * 31 + 1) {
		struct mls_memtable *memtable = mls_memtable_create(MOST);
		struct mls_selection selection = {.entries = memtable->entries,
						  .count = MOST - 7,
						  .settled = rig_below(MOST),
						  .first = 100 * stride,
						  .end = 2500 * stride};
		struct mls_run run;
		size_t count = 0;

		fill(memtable, stride);
		for (uint32_t i = 0; i < selection.count; i++) {
			order[count] = i;
			count += key_of(i) >= selection.first && key_of(i) < selection.end;
		}
		qsort(order, count, sizeof(*order), by_key_then_newest);
		CHECK_OK(mls_run_sort(&run, &selection));
		CHECK_EQ(run.count, count);
		for (size_t i = 0; i < count; i++) {
			struct mls_record found, expected = g_records[order[i]];

			expected.bytes[0] |= order[i] < selection.settled ? MLS_SETTLED : 0;
			mls_run_fetch(&run, i, 1, found.bytes);
			CHECK_SAME(&found, &expected, sizeof(found));
		}
		CHECK(mls_run_key(&run, count) == MLS_NO_KEY);
		mls_run_free(&run);
		mls_memtable_put(memtable);
	}
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(a_key_leads_to_its_latest_entry_and_that_to_the_one_before),
		TEST(a_run_has_its_range_by_key_and_newest_first),
	};

	return rig_run_in_fiber("memtable", tests, MLS_COUNT_OF(tests));
}
