/* SPDX-License-Identifier: BSD-3-Clause */

/* The size of a volume's two caches: fixed, or a share of a budget that a fiber keeps up with. */

#ifndef MLS_VOLUME_CACHE_SHARE_H
#define MLS_VOLUME_CACHE_SHARE_H

#include "base/budget.h"
#include "volume/state/state.h"

struct mls_cache_sizes {
	uint32_t table_pages;
	uint32_t node_pages;
};

/* Zero it. */
struct mls_cache_share {
	const struct mls_volume_state *state;
	struct mls_budget_member member;
	bool joined;
	/*
	 * What the volume had served at the last look, and until when that counts as being in use.
	 */
	uint64_t served;
	uint64_t active_until;
	struct mls_fiber_group fiber;
	struct mls_event stop;
	bool stopping;
};

/* The most that the caches may ever hold. The header must be known. */
struct mls_cache_sizes mls_cache_sizes(const struct mls_volume_state *state);

/* The rest do nothing for a volume with no budget. Before any I/O: returns 0 or -ENOMEM. */
int mls_cache_share_join(struct mls_cache_share *share, const struct mls_volume_state *state,
			 struct mls_error *error);

/* As soon as the caches exist. Returns 0 or -ENOMEM. */
int mls_cache_share_start(struct mls_cache_share *share);

/* Once the volume's other fibers have ended; and once its caches are freed. */
void mls_cache_share_stop(struct mls_cache_share *share);
void mls_cache_share_leave(struct mls_cache_share *share);

#endif
