/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/internal.h"
#include "l2_index/scan.h"

struct inquiry {
	struct mls_scan scan;
	const struct mls_goal *goal;
	uint64_t size;
};

static bool
is_given_up(const struct inquiry *inquiry, uint64_t first, uint64_t end)
{
	const struct mls_goal *goal = inquiry->goal;
	const uint64_t slots = (UINT64_MAX << first / MLS_SLOT_KEYS) &
			       (UINT64_MAX >> (63 - (end - 1) / MLS_SLOT_KEYS));

	if (!(slots & goal->loss.needed_slots)) {
		end = mls_min(end, inquiry->size);
	}
	return first >= end || (first >= goal->erase_first && end <= goal->erase_end) ||
	       (goal->loss.given_up && goal->loss.given_up(goal->loss.arg, first, end));
}

static int
refuse_if_needed(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	const struct inquiry *inquiry = MLS_CONTAINER(scan, struct inquiry, scan);

	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (mls_record_unread(record) &&
		    !is_given_up(inquiry, mls_record_key(record), mls_record_end(record))) {
			return -EBADMSG;
		}
	}
	return 0;
}

/* The scan does without the dropped blocks too: one that reads just now would seem unneeded. */
static int
require_unneeded(struct mls_index *index, const struct mls_goal *goal,
		 const struct mls_dropped *dropped, uint64_t first, uint64_t end)
{
	struct inquiry inquiry = {
		.scan = {.family = MLS_FAMILY_MAIN,
			 .first = first,
			 .end = end,
			 .visit = refuse_if_needed,
			 .dropped = dropped},
		.goal = goal,
		.size = index->params.shape.keys[MLS_FAMILY_MAIN],
	};

	return mls_index_scan(index, &inquiry.scan);
}

int
mls_index_drop_block(struct mls_index *index, enum mls_family family, const struct mls_goal *goal,
		     const struct mls_table_block *block, struct mls_dropped *dropped)
{
	struct mls_table_block *blocks;
	int rc = 0;

	if (goal->loss.drop == MLS_DROP_NOTHING) {
		return -EBADMSG;
	}
	blocks = reallocarray(dropped->blocks, dropped->count + 1, sizeof(*blocks));
	if (!blocks) {
		return -ENOMEM;
	}
	blocks[dropped->count++] = *block;
	dropped->blocks = blocks;
	if (family == MLS_FAMILY_MAIN) {
		rc = require_unneeded(index, goal, dropped, block->first, block->end);
	}
	if (rc == 0 && dropped->count == 1 && goal->loss.drop == MLS_DROP_IF_REST_READS) {
		rc = require_unneeded(index, goal, dropped, 0, MLS_KEY_LIMIT);
	}
	return rc;
}
