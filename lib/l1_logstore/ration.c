/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Parity in a reserve that was sized without it, as that of a version 1 volume was.
 *
 * Such a reserve holds two generations of logs at their worst: the one that the last commit pins,
 * and the one that goes on from it. Logs seldom come near their worst, and parity gets what they
 * leave. As long as the table with its parity takes at most half of the chunks, so does every
 * commit, and the other half is there for the logs that must be written.
 *
 * The lower a log's bucket, the more its parity matters.
 */

#include "l1_logstore/table.h"

static uint64_t
excess(const struct mls_store *store, uint64_t blocks, const struct mls_log *replaced)
{
	uint64_t wanted = store->table_blocks + blocks;
	uint64_t allowed = store->chunks.total_blocks / 2;

	if (replaced && mls_store_log(store, replaced->id) == replaced) {
		wanted -= mls_log_room(replaced);
	}
	return store->policy == MLS_PARITY_RATIONED && wanted > allowed ? wanted - allowed : 0;
}

static bool
may_drop(const struct mls_log *log, const struct mls_log *replaced)
{
	return log->parity.present && log != replaced && log != log->store->writing_parity;
}

void
mls_ration_make_room(struct mls_store *store, uint64_t blocks, const struct mls_log *replaced)
{
	while (excess(store, blocks, replaced) > 0) {
		struct mls_log *least = NULL;

		for (size_t i = 0; i < store->log_count; i++) {
			struct mls_log *log = store->logs[i];

			if (may_drop(log, replaced) && (!least || log->bucket > least->bucket)) {
				least = log;
			}
		}
		if (!least || mls_store_drop_parity(least) != 0) {
			return;
		}
	}
}

bool
mls_ration_allows(const struct mls_store *store, uint32_t bucket, uint64_t blocks,
		  const struct mls_log *replaced)
{
	uint64_t missing = excess(store, blocks, replaced);

	for (size_t i = 0; i < store->log_count && missing > 0; i++) {
		const struct mls_log *log = store->logs[i];

		if (may_drop(log, replaced) && log->bucket > bucket) {
			missing -= mls_min(missing, log->parity.ring.blocks);
		}
	}
	return missing == 0;
}
