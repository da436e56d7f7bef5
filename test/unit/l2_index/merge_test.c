/* SPDX-License-Identifier: BSD-3-Clause */

/* A merge of two sources against a model that takes one key at a time. */

#include "l2_index/merge.h"
#include "unit/base/rig.h"

#define MOST 3000u
#define ROUNDS 66u

/* Each side's entries, oldest first. Side 0 is the newer. */
static struct mls_entry g_entries[2][MOST];
static uint32_t g_counts[2];

struct outcome {
	struct mls_record records[2 * MOST];
	size_t record_count;
	uint64_t block_refs[2 * MOST];
	size_t block_ref_count;
};

static struct outcome g_expected;
static struct outcome g_found;
static size_t g_halt_at;

static void
make_entries(uint32_t keys, uint32_t holes_in_1000)
{
	for (unsigned side = 0; side < 2; side++) {
		g_counts[side] = 1 + rig_below(MOST);
		for (uint32_t i = 0; i < g_counts[side]; i++) {
			unsigned kind = rig_below(1000) < holes_in_1000 ? MLS_HOLE : MLS_PUT;

			mls_record_make(g_entries[side][i].record.bytes, MLS_RECORD_SIZE,
					rig_below(keys), kind | (rig_below(2) ? MLS_SETTLED : 0),
					side * MOST + i);
		}
	}
}

static void
model_key(uint64_t key, bool bottom)
{
	const struct mls_record *newest = NULL;
	bool settled = true;

	for (unsigned side = 0; side < 2; side++) {
		for (uint32_t i = g_counts[side]; i-- > 0;) {
			const struct mls_record *record = &g_entries[side][i].record;

			if (mls_record_key(record->bytes) != key) {
				continue;
			}
			if (!settled && mls_record_kind(record->bytes) == MLS_PUT) {
				g_expected.block_refs[g_expected.block_ref_count++] =
					mls_record_word(record->bytes);
			}
			settled = mls_record_settled(record->bytes);
			newest = newest ? newest : record;
		}
	}
	if (newest && !(bottom && mls_record_kind(newest->bytes) == MLS_HOLE)) {
		struct mls_record *out = &g_expected.records[g_expected.record_count++];

		*out = *newest;
		out->bytes[0] = mls_record_kind(out->bytes) | (settled || bottom ? MLS_SETTLED : 0);
	}
}

static void
keep_block_ref(struct mls_merge *merge, uint64_t block_ref)
{
	g_found.block_refs[g_found.block_ref_count++] = block_ref;
	merge->halted = g_found.block_ref_count >= g_halt_at;
}

static uint64_t
key_of_block_ref(uint64_t block_ref)
{
	return mls_record_key(g_entries[block_ref / MOST][block_ref % MOST].record.bytes);
}

/* One call, with an output, a limit and an allowance of reports that it may not pass. */
static void
merge_a_stretch(struct mls_merge *merge, uint32_t keys)
{
	const uint64_t limit = mls_merge_next_key(merge) + 1 + rig_below(keys);
	const size_t room = 1 + rig_below(150);
	struct mls_record *out = sim_alloc(room * sizeof(*out));
	size_t made;

	merge->out = (uint8_t *)out;
	merge->out_end = (uint8_t *)(out + room);
	merge->halted = false;
	g_halt_at = g_found.block_ref_count + 1 + rig_below(300);
	CHECK_OK(mls_merge_until(merge, limit));
	made = (merge->out - (uint8_t *)out) / sizeof(*out);
	CHECK(made <= room && (made == 0 || mls_record_key(out[made - 1].bytes) < limit));
	CHECK(made == room || merge->halted || mls_merge_next_key(merge) >= limit);
	if (merge->halted) {
		CHECK_EQ(key_of_block_ref(g_found.block_refs[g_found.block_ref_count - 1]),
			 key_of_block_ref(g_found.block_refs[g_halt_at - 1]));
	}
	memcpy(g_found.records + g_found.record_count, out, made * sizeof(*out));
	g_found.record_count += made;
	free(out);
}

static void
check_merge(uint32_t keys, bool bottom)
{
	static struct mls_source sources[2];
	struct mls_run runs[2];
	struct mls_merge merge = {.sources = sources,
				  .source_count = 2,
				  .record_size = MLS_RECORD_SIZE,
				  .bottom = bottom,
				  .report = keep_block_ref};

	g_expected.record_count = g_expected.block_ref_count = 0;
	g_found.record_count = g_found.block_ref_count = 0;
	for (uint64_t key = 0; key < keys; key++) {
		model_key(key, bottom);
	}
	for (unsigned side = 0; side < 2; side++) {
		const struct mls_selection all = {
			.entries = g_entries[side], .count = g_counts[side], .end = MLS_KEY_LIMIT};

		CHECK_OK(mls_run_sort(&runs[side], &all));
		sources[side].record_size = MLS_RECORD_SIZE;
		mls_source_open_run(&sources[side], &runs[side], 0);
	}
	while (mls_merge_next_key(&merge) != MLS_NO_KEY) {
		merge_a_stretch(&merge, keys);
	}
	CHECK_EQ(g_found.record_count, g_expected.record_count);
	CHECK_SAME(g_found.records, g_expected.records, g_found.record_count * MLS_RECORD_SIZE);
	CHECK_EQ(g_found.block_ref_count, g_expected.block_ref_count);
	CHECK_SAME(g_found.block_refs, g_expected.block_refs,
		   g_found.block_ref_count * sizeof(uint64_t));
	mls_run_free(&runs[0]);
	mls_run_free(&runs[1]);
}

static void
check_merges(uint32_t holes_in_1000)
{
	for (unsigned round = 0; round < ROUNDS; round++) {
		uint32_t keys = 1 + rig_below(UINT32_C(2) << round % 11);

		make_entries(keys, holes_in_1000);
		check_merge(keys, round % 2);
	}
}

static void
each_superseded_put_is_reported_once(void)
{
	check_merges(0);
}

static void
holes_hide_puts_and_vanish_at_the_bottom(void)
{
	check_merges(5);
	check_merges(400);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(each_superseded_put_is_reported_once),
		TEST(holes_hide_puts_and_vanish_at_the_bottom),
	};

	return rig_run_in_fiber("merge", tests, MLS_COUNT_OF(tests));
}
