/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Merging sources into one stream with the newest record of each key. This is the one place that
 * decides which superseded puts are reported, for compaction and for the audit alike.
 */

#ifndef MLS_INDEX_MERGE_H
#define MLS_INDEX_MERGE_H

#include "l2_index/source.h"

struct mls_merge {
	/* Newest first. */
	struct mls_source *sources;
	unsigned source_count;
	uint32_t record_size;
	/* Nothing is older than the sources: holes vanish, and what stays is settled. */
	bool bottom;
	/* With `bottom`: the keys of this range vanish too, and their puts are reported. */
	uint64_t erase_first;
	uint64_t erase_end;

	/* Called with the block reference of each put to report. May be NULL. */
	void (*report)(struct mls_merge *merge, uint64_t block_ref);
	/* `report` sets this to end the merge after the key in hand. */
	bool halted;

	uint8_t *out;
	uint8_t *out_end;
};

/* Merges the keys below `limit`, until the output is full or the merge is halted. Waits. */
int mls_merge_until(struct mls_merge *merge, uint64_t limit);

/* The least key of any source. */
uint64_t mls_merge_next_key(const struct mls_merge *merge);

#endif
