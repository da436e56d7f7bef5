/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reading one level of the main family in order of key, past lost blocks. A lost index block costs
 * nothing, since the leaves give the same keys. A lost leaf leaves its range unknown.
 */

#ifndef MLS_INDEX_LEVEL_SCAN_H
#define MLS_INDEX_LEVEL_SCAN_H

#include "l2_index/version.h"

/* What one source of records says of the keys from the one asked for up to `end`. */
struct mls_answer {
	/* NULL if it has none, or is `unknown`. Valid until the next question. */
	const uint8_t *record;
	bool unknown;
	uint64_t end;
};

/* Zero it, and set the first two. */
struct mls_level_scan {
	const struct mls_level *level;
	struct mls_reader *reader;
	/* Whether any block was unreadable, and a bound on the records that are unknown so far. */
	bool damaged;
	uint64_t lost_records;

	struct mls_table_block group;
	/* The group's leaves for which `index_block` has a guess, not their first key. */
	uint64_t guessed[MLS_GROUP_LEAVES / 64];
	struct mls_table_block leaf;
	bool leaf_lost;
	uint32_t position;
	uint8_t index_block[MLS_BLOCK_SIZE];
	uint8_t leaf_block[MLS_BLOCK_SIZE];
};

/* Keys must not fall from call to call. Waits. Returns 0, or -EIO if the base is away. */
int mls_level_scan_ask(struct mls_level_scan *scan, uint64_t key, struct mls_answer *answer);

#endif
