/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a range of a family in order, as it was when the scan began. */

#ifndef MLS_INDEX_SCAN_H
#define MLS_INDEX_SCAN_H

#include "l2_index/index.h"

struct mls_scan {
	enum mls_family family;
	uint64_t first;
	uint64_t end;
	/*
	 * Gets the newest records, holes left out, a leaf's worth at a time. It may wait, but the
	 * scan holds its tables' chunks meanwhile. Anything but 0 ends the scan, and is its result.
	 */
	int (*visit)(struct mls_scan *scan, const uint8_t *records, size_t count);
	/* If not NULL, gets the block reference of each superseded put that is not reported yet. */
	void (*unreported)(struct mls_scan *scan, uint64_t block_ref);
	/* Have the maintenance fiber write anew the tables in which a block cannot be read. */
	bool repair;
	/* Blocks to do without, or NULL. */
	const struct mls_dropped *dropped;

	/* Results: whether a block could not be read, and how many records were looked at. */
	bool met_damage;
	uint64_t work;
};

/* The main family's memtables take part; the runs of the others do not. Waits. */
int mls_index_scan(struct mls_index *index, struct mls_scan *scan);

#endif
