/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Getting out of a damaged volume all that still authenticates, with a verdict on every block. An
 * ordinary read fails where the index is lost; a salvage gives the newest version that survives.
 */

#ifndef MLS_SALVAGE_H
#define MLS_SALVAGE_H

#include "mls/admin.h"

enum mls_salvage_verdict {
	/* What the volume held at its last commit. */
	MLS_SALVAGE_CURRENT,
	/* What it held at some time. The record of a later write or unmap may be lost. */
	MLS_SALVAGE_STALE,
	/* It had data, or may have had, and none can be given. */
	MLS_SALVAGE_LOST,
};

/* What was found damaged beyond repair. */
enum mls_salvage_damage {
	/* The last commits are lost, so the salvage starts from an earlier one. */
	MLS_SALVAGE_JOURNAL = 1 << 0,
	MLS_SALVAGE_LINEAGE = 1 << 1,
	MLS_SALVAGE_KEYS = 1 << 2,
	MLS_SALVAGE_WAL = 1 << 3,
	MLS_SALVAGE_INDEX = 1 << 4,
	MLS_SALVAGE_DATA = 1 << 5,
	/* For want of the lineage, the anchor or the receipt could not be checked. */
	MLS_SALVAGE_FRESHNESS = 1 << 6,
};

/* Adjacent blocks with one verdict. */
struct mls_salvage_run {
	struct mls_range range;
	enum mls_salvage_verdict verdict;
	/* Valid during the visit. NULL for zeroes, and for what is lost. */
	const void *data;
};

/* Zero it, and set `visit`. */
struct mls_salvage {
	/*
	 * Gets runs that cover the whole volume, in order, on the writer thread. Anything but 0
	 * ends the salvage, and is its status.
	 */
	int (*visit)(struct mls_salvage *salvage, const struct mls_salvage_run *run);

	/* Results: a mask of enum mls_salvage_damage, and the sizes of lost and stale runs. */
	uint32_t damage;
	uint64_t lost_bytes;
	uint64_t stale_bytes;
	/* No more than this is lost or out of date: a lost record affects one block. */
	uint64_t lost_at_most_bytes;
	uint64_t unused[8];
};

/*
 * For a volume that was opened with `salvage`; otherwise -EINVAL. Damage is no failure, but a base
 * that does not answer at all gives -EIO.
 */
MLS_API void mls_volume_salvage(struct mls_volume *volume, struct mls_salvage *salvage,
				struct mls_call *call);

#endif
