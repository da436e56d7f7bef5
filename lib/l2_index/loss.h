/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When compaction may go on without a block of a table that it cannot read.
 *
 * A failed read proves nothing lasting, so by default the step fails, changes nothing, and can be
 * tried again. The block may be *dropped* only if no key needs it: each key that a look-up would
 * seek there has a newer record, is being erased, or was given up by the operator. The families of
 * words can be derived from the main one, so no key needs their blocks.
 *
 * A dropped block leaves poisoned ranges, and the client then has to rebuild what it derives. The
 * lost records can only leak blocks, never free one twice.
 */

#ifndef MLS_INDEX_LOSS_H
#define MLS_INDEX_LOSS_H

#include "l2_index/dropped.h"

enum mls_drop {
	MLS_DROP_NOTHING,
	/* Only if no key needs any other unreadable block either, so that a rebuild can finish. */
	MLS_DROP_IF_REST_READS,
	MLS_DROP_UNNEEDED,
};

struct mls_loss_policy {
	enum mls_drop drop;
	/* Whether the operator gave up all of these keys. May be NULL. */
	bool (*given_up)(const void *arg, uint64_t first, uint64_t end);
	const void *arg;
	/* A bit for each slot that a snapshot needs. Nobody needs other keys past the addresses. */
	uint64_t needed_slots;
};

#endif
