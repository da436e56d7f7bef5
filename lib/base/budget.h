/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The accounts of a cache budget, in pages. A member reports its state, learns its target, and then
 * grows or shrinks its cache by itself, so no thread waits for another. From any thread: the calls
 * take a lock, under which they only do sums.
 */

#ifndef MLS_BASE_BUDGET_H
#define MLS_BASE_BUDGET_H

#include <sys/queue.h>

#include "base/util.h"
#include "mls/cache.h"

#define MLS_LEAST_SHARE_PAGES ((uint32_t)(MLS_MIB / MLS_BLOCK_SIZE))

struct mls_demand {
	/* It has served I/O lately. */
	bool active;
	/* The pages that its cache holds, and the most that it could use. */
	uint32_t held;
	uint32_t wanted;
};

/* All is the budget's. */
struct mls_budget_member {
	struct mls_demand demand;
	uint32_t granted;
	uint32_t target;
	LIST_ENTRY(mls_budget_member) link;
};

uint32_t mls_budget_pages(const struct mls_cache_budget *budget);

/* Grants the least share. False if the budget cannot give each member that much. */
bool mls_budget_join(struct mls_cache_budget *budget, struct mls_budget_member *member);
void mls_budget_leave(struct mls_cache_budget *budget, struct mls_budget_member *member);

/*
 * Returns how many pages the member may use from now on. `capacity` is how many it may be using, so
 * what it was told to give up goes to others only once it reports that.
 */
uint32_t mls_budget_update(struct mls_cache_budget *budget, struct mls_budget_member *member,
			   uint32_t capacity, struct mls_demand demand);

#endif
