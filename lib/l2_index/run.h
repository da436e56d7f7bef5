/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A run: records in memory, in order of key, on their way into a merge. A key may come more than
 * once, newest first. Zero it for an empty one.
 */

#ifndef MLS_INDEX_RUN_H
#define MLS_INDEX_RUN_H

#include "l2_index/memtable.h"

struct mls_run {
	size_t count;
	/* Either word records end to end... */
	uint8_t *records;
	/* ...or keys, each shifted over the index of its entry in a memtable. */
	uint64_t *order;
	const struct mls_entry *entries;
	uint32_t settled;
	bool reversed;
};

/* The entries of a memtable to sort: the first `count`, where their key is in [first, end). */
struct mls_selection {
	const struct mls_entry *entries;
	uint32_t count;
	uint32_t settled;
	uint64_t first;
	uint64_t end;
	/* Make word records for the reverse family instead, from the puts. */
	bool reversed;
};

/* The run reads the entries for as long as it lasts. Waits, on any thread. 0 or -ENOMEM. */
int mls_run_sort(struct mls_run *run, const struct mls_selection *selection);

/* Makes room for `count` word records, which the caller adds in order. 0 or -ENOMEM. */
int mls_run_reserve(struct mls_run *run, size_t count);
void mls_run_add(struct mls_run *run, uint64_t key, enum mls_kind kind, uint64_t word);

void mls_run_free(struct mls_run *run);

uint64_t mls_run_key(const struct mls_run *run, size_t position);
void mls_run_fetch(const struct mls_run *run, size_t position, size_t count, uint8_t *out);

#endif
