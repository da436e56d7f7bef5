/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/victim.h"

#include <math.h>

#include "l3_block/space/bvt.h"

#define SAMPLE 1024u
/* A prime, so that a sample is spread over the base. */
#define SAMPLE_STRIDE 7919u
/* With less than this share of room, cleaning takes more requests than filling the gaps. */
#define LEAST_ROOM_SHARE 32u
/* The best for skewed writes in simulation. Uniform ones do not care. */
#define AGE_EXPONENT 0.6
#define NO_LBA UINT64_MAX

static bool
may_take(const struct mls_segment *segment)
{
	return segment->list != 0 && segment->heads == 0 && !segment->draining && !segment->stuck;
}

size_t
mls_victim_list_emptiest(const struct mls_segments *segments, struct mls_span *spans, size_t most)
{
	size_t count = 0;
	uint32_t seen = 0;

	for (unsigned list = MLS_ROOM_CLASSES; list-- > 0;) {
		for (uint32_t number = segments->lists[list];
		     number != MLS_NO_SEGMENT && count < most && seen++ < SAMPLE;
		     number = segments->table[number].next) {
			if (may_take(&segments->table[number])) {
				spans[count++] = mls_segment_span(segments, number);
			}
		}
	}
	return count;
}

struct mls_span
mls_victim_emptiest(const struct mls_segments *segments)
{
	struct mls_span span = {0};

	mls_victim_list_emptiest(segments, &span, 1);
	return span;
}

/* Room gained for each block read or written, weighted by age. 0 if the segment is not worth
 * cleaning. */
static double
worth(const struct mls_segments *segments, uint32_t number, uint16_t clock)
{
	const struct mls_segment *segment = &segments->table[number];
	uint32_t room;

	if (!may_take(segment)) {
		return 0;
	}
	room = mls_segment_span(segments, number).blocks - segment->busy;
	if (room * LEAST_ROOM_SHARE < room + segment->busy) {
		return 0;
	}
	return pow(1.0 + (uint16_t)(clock - segment->opened_at), AGE_EXPONENT) * room /
	       (room + 2.0 * segment->busy);
}

struct mls_span
mls_victim_best(const struct mls_segments *segments, uint32_t *cursor)
{
	const uint32_t stride = segments->count > SAMPLE && segments->count % SAMPLE_STRIDE != 0
					? SAMPLE_STRIDE
					: 1;
	const uint16_t clock = mls_segments_clock(segments);
	uint32_t best = mls_victim_emptiest(segments).number;
	double most = worth(segments, best, clock);

	for (uint32_t i = 0; i < mls_min(segments->count, SAMPLE); i++) {
		double found;

		*cursor = (*cursor + stride) % segments->count;
		found = worth(segments, *cursor + 1, clock);
		if (found > most) {
			most = found;
			best = *cursor + 1;
		}
	}
	return most > 0 ? mls_segment_span(segments, best) : (struct mls_span){0};
}

static int
take_hints(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct mls_victim *victim = MLS_CONTAINER(scan, struct mls_victim, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_WORD_RECORD_SIZE) {
		if (mls_record_kind(record) == MLS_PUT) {
			victim->candidates[mls_record_key(record) - victim->span.start].lba.block =
				mls_record_word(record);
		}
	}
	return 0;
}

static void
take_recent_hint(void *arg, const struct mls_record *record)
{
	struct mls_victim *victim = arg;

	victim->candidates[mls_record_hba(record).block - victim->span.start].lba =
		mls_record_lba(record);
}

int
mls_victim_list(struct mls_victim *victim, struct mls_order *order)
{
	struct mls_index *index = &order->common->index;
	struct mls_memtable *memtables[2] = {index->frozen, index->active};
	const struct mls_span span = victim->span;
	int count = 0;
	int rc;

	for (uint32_t i = 0; i < span.blocks; i++) {
		victim->candidates[i] = (struct mls_candidate){{NO_LBA}, {span.start + i}};
	}
	for (unsigned i = 0; i < 2; i++) {
		mls_memtable_get_ref(memtables[i]);
	}
	victim->scan = (struct mls_scan){.family = MLS_FAMILY_REVERSE,
					 .first = span.start,
					 .end = span.start + span.blocks,
					 .visit = take_hints,
					 .repair = true};
	rc = mls_index_scan(index, &victim->scan);
	for (unsigned i = 0; i < 2; i++) {
		if (memtables[i]) {
			mls_memtable_visit_reverse(memtables[i], span.start,
						   span.start + span.blocks, take_recent_hint,
						   victim);
		}
		mls_memtable_put(memtables[i]);
	}
	if (victim->scan.met_damage) {
		mls_maintenance_request(order->maintenance,
					(struct mls_work){.kind = MLS_WORK_DUE});
	}
	if (rc == 0) {
		rc = mls_bvt_load(order->space, (mls_hba){span.start});
	}
	for (uint32_t i = 0; i < span.blocks && rc == 0; i++) {
		if (victim->candidates[i].lba.block < MLS_KEY_LIMIT &&
		    mls_bit_test(mls_space_page(order->space, span.start)->valid,
				 (span.start + i) % MLS_PAGE_BLOCKS)) {
			victim->candidates[count++] = victim->candidates[i];
		}
	}
	return rc != 0 ? rc : count;
}
