/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/merge.h"

static inline bool
is_erased(const struct mls_merge *merge, uint64_t key)
{
	return key - merge->erase_first < merge->erase_end - merge->erase_first;
}

static inline void
report(struct mls_merge *merge, const uint8_t *record)
{
	if (merge->report && mls_record_kind(record) == MLS_PUT) {
		merge->report(merge, mls_record_word(record));
	}
}

/*
 * Passes on a poisoned range up to the next newer key. What lies under it goes unreported, since
 * the lost records may have settled it; the layer above finds those block references by a rebuild.
 */
static int
take_poison(struct mls_merge *merge, unsigned newest, uint64_t limit)
{
	uint64_t first = merge->sources[newest].key;
	uint64_t end = mls_min(mls_record_end(merge->sources[newest].record), limit);
	int rc = 0;

	for (unsigned i = 0; i < newest; i++) {
		end = mls_min(end, merge->sources[i].key);
	}
	if (is_erased(merge, first)) {
		end = mls_min(end, merge->erase_end);
	} else {
		end = first < merge->erase_first ? mls_min(end, merge->erase_first) : end;
		mls_record_make(merge->out, merge->record_size, first,
				merge->sources[newest].record[0] | MLS_SETTLED, end);
		merge->out += merge->record_size;
	}
	for (unsigned i = newest; i < merge->source_count && rc == 0; i++) {
		rc = mls_source_skip(&merge->sources[i], end);
	}
	return rc;
}

/* Passes on the newest record of a key, with the SETTLED flag of the oldest that it replaces. */
static inline __attribute__((always_inline)) int
take_key(struct mls_merge *merge, unsigned newest, unsigned count, size_t size)
{
	struct mls_source *source = &merge->sources[newest];
	const uint64_t key = source->key;
	uint8_t *out = merge->out;
	bool settled = mls_record_settled(source->record);
	bool buried = false;
	int rc;

	memcpy(out, source->record, size);
	rc = mls_source_advance(source, size);
	for (; source < merge->sources + count; source++) {
		while (source->key == key && rc == 0) {
			if (mls_record_kind(source->record) == MLS_POISON) {
				settled = buried = true;
				rc = mls_source_skip(source, key + 1);
				continue;
			}
			if (!settled) {
				report(merge, source->record);
			}
			settled = buried || mls_record_settled(source->record);
			rc = mls_source_advance(source, size);
		}
	}
	if (is_erased(merge, key)) {
		report(merge, out);
	} else if (!merge->bottom || mls_record_kind(out) != MLS_HOLE) {
		out[0] = mls_record_kind(out) | (settled || merge->bottom ? MLS_SETTLED : 0);
		merge->out += size;
	}
	return rc;
}

/* Most records of a merge are the older table's, with nothing above them: copy those in bulk. */
static inline __attribute__((always_inline)) int
take_stretch(struct mls_merge *merge, struct mls_source *oldest, uint64_t limit, size_t size)
{
	const uint8_t *end = oldest->record + mls_min(oldest->leaf_end - oldest->record,
						      merge->out_end - merge->out);
	uint8_t *record = oldest->record;
	uint8_t *out = merge->out;

	do {
		memcpy(out, record, size);
		out += size;
		record += size;
	} while (record < end && mls_record_key(record) < limit &&
		 record[0] == (MLS_PUT | MLS_SETTLED));
	merge->out = out;
	oldest->record = record - size;
	return mls_source_advance(oldest, size);
}

static inline __attribute__((always_inline)) int
merge_until(struct mls_merge *merge, uint64_t limit, unsigned count, size_t size)
{
	struct mls_source *sources = merge->sources;
	const bool erasing = merge->erase_end > merge->erase_first;
	int rc = 0;

	while (rc == 0 && merge->out < merge->out_end && !merge->halted) {
		uint64_t bound = limit;
		unsigned newest = 0;

		for (unsigned i = 1; i < count; i++) {
			if (sources[i].key < sources[newest].key) {
				bound = mls_min(bound, sources[newest].key);
				newest = i;
			}
		}
		if (sources[newest].key >= limit) {
			break;
		}
		if (newest == count - 1 && !erasing && !sources[newest].run &&
		    sources[newest].record[0] == (MLS_PUT | MLS_SETTLED)) {
			rc = take_stretch(merge, &sources[newest], bound, size);
		} else if (mls_record_kind(sources[newest].record) == MLS_POISON) {
			rc = take_poison(merge, newest, limit);
		} else {
			rc = take_key(merge, newest, count, size);
		}
	}
	return rc;
}

int
mls_merge_until(struct mls_merge *merge, uint64_t limit)
{
	/* With constant sizes the copies become a few moves. */
	if (merge->record_size == MLS_WORD_RECORD_SIZE) {
		return merge_until(merge, limit, merge->source_count, MLS_WORD_RECORD_SIZE);
	}
	return merge_until(merge, limit, merge->source_count, MLS_RECORD_SIZE);
}

uint64_t
mls_merge_next_key(const struct mls_merge *merge)
{
	uint64_t key = MLS_NO_KEY;

	for (unsigned i = 0; i < merge->source_count; i++) {
		key = mls_min(key, merge->sources[i].key);
	}
	return key;
}
