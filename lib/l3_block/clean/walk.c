/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/walk.h"

#include "l3_block/delta/deltas.h"

struct mls_walk *
mls_walk_create(const struct mls_common *common, uint64_t position)
{
	struct mls_walk *walk = malloc(sizeof(*walk));

	if (walk) {
		walk->position = position;
		walk->repair = false;
		walk->shuffles = common->shuffles;
		walk->live_shuffles = common->live_shuffles;
		walk->count = 0;
		walk->span = MLS_WALK_RECORDS;
	}
	return walk;
}

bool
mls_walk_goes_on(struct mls_walk *walk, const struct mls_common *common)
{
	if (walk->position == MLS_KEY_LIMIT && walk->shuffles != common->shuffles) {
		mls_walk_skip(walk,
			      walk->live_shuffles != common->live_shuffles ? 0 : MLS_SLOT_KEYS);
		walk->shuffles = common->shuffles;
		walk->live_shuffles = common->live_shuffles;
	}
	return walk->position < MLS_KEY_LIMIT;
}

/* A snapshot's records of holes say nothing of the base. */
static int
keep_old_records(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct mls_walk *walk = MLS_CONTAINER(scan, struct mls_walk, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (walk->count == MLS_WALK_RECORDS) {
			return 1;
		}
		if (mls_record_kind(record) != MLS_LOST ||
		    !mls_key_is_of_holes(mls_record_key(record))) {
			memcpy(walk->records[walk->count++].bytes, record, MLS_RECORD_SIZE);
		}
	}
	return 0;
}

static int
keep_records(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct mls_walk *walk = MLS_CONTAINER(scan, struct mls_walk, scan);
	size_t taken = mls_min(count, MLS_WALK_RECORDS - walk->count);

	memcpy(walk->records + walk->count, records, taken * MLS_RECORD_SIZE);
	walk->count += taken;
	return taken < count;
}

int
mls_walk_next(struct mls_walk *walk, struct mls_common *common)
{
	const bool live = walk->position < common->size;
	uint64_t end = live ? mls_min(common->size, walk->position + walk->span) : MLS_KEY_LIMIT;
	int rc;

	walk->scan = (struct mls_scan){.family = MLS_FAMILY_MAIN,
				       .first = walk->position,
				       .end = end,
				       .visit = live ? keep_records : keep_old_records,
				       .repair = walk->repair};
	walk->count = 0;
	rc = mls_index_scan(&common->index, &walk->scan);
	if (rc < 0) {
		walk->count = 0;
		return rc;
	}
	if (rc > 0) {
		end = mls_record_end(walk->records[walk->count - 1].bytes);
	}
	/* A scan sorts the memtables' share of its range, so the range follows the density. */
	walk->span = rc > 0 ? end - walk->position : mls_min(4 * walk->span, MLS_KEY_LIMIT);
	walk->position = end;
	return 0;
}
