/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/budget.h"

#include <pthread.h>

struct mls_cache_budget {
	uint32_t pages;
	pthread_mutex_t lock;
	LIST_HEAD(, mls_budget_member) members;
	uint32_t member_count;
	/* Past `pages` only until the others have made room for a new member's least share. */
	uint64_t granted;
};

struct mls_cache_budget *
mls_cache_budget_create(uint32_t mib)
{
	struct mls_cache_budget *budget =
		mib >= 1 && mib <= MLS_MAX_CACHE_MIB ? calloc(1, sizeof(*budget)) : NULL;

	if (budget) {
		budget->pages = mib * (MLS_MIB / MLS_BLOCK_SIZE);
		pthread_mutex_init(&budget->lock, NULL);
	}
	return budget;
}

void
mls_cache_budget_destroy(struct mls_cache_budget *budget)
{
	if (budget) {
		assert(budget->member_count == 0);
		pthread_mutex_destroy(&budget->lock);
		free(budget);
	}
}

uint32_t
mls_budget_pages(const struct mls_cache_budget *budget)
{
	return budget->pages;
}

/* Claims on the budget, in the order in which they are met. */

static uint32_t
room_to_work(const struct mls_demand *demand)
{
	return demand->active ? mls_min(2 * (uint64_t)demand->held, demand->wanted) : 0;
}

static uint32_t
what_it_holds(const struct mls_demand *demand)
{
	return demand->held;
}

static uint32_t
all_it_could_use(const struct mls_demand *demand)
{
	return demand->wanted;
}

/* Raises each target towards its claim, by equal parts of `left`. Returns what remains. */
static uint32_t
meet(struct mls_cache_budget *budget, uint32_t (*claim)(const struct mls_demand *), uint32_t left)
{
	for (;;) {
		struct mls_budget_member *member;
		uint32_t unmet = 0;
		uint32_t part;

		LIST_FOREACH(member, &budget->members, link) {
			unmet += claim(&member->demand) > member->target;
		}
		part = unmet > 0 ? left / unmet : 0;
		if (part == 0) {
			return left;
		}
		LIST_FOREACH(member, &budget->members, link) {
			uint32_t raised = mls_clamp(claim(&member->demand), member->target,
						    (uint64_t)member->target + part);

			left -= raised - member->target;
			member->target = raised;
		}
	}
}

static void
set_targets(struct mls_cache_budget *budget)
{
	uint32_t left = budget->pages - budget->member_count * MLS_LEAST_SHARE_PAGES;
	struct mls_budget_member *member;

	LIST_FOREACH(member, &budget->members, link) {
		member->target = MLS_LEAST_SHARE_PAGES;
	}
	left = meet(budget, room_to_work, left);
	left = meet(budget, what_it_holds, left);
	meet(budget, all_it_could_use, left);
}

bool
mls_budget_join(struct mls_cache_budget *budget, struct mls_budget_member *member)
{
	bool fits;

	pthread_mutex_lock(&budget->lock);
	fits = budget->member_count < budget->pages / MLS_LEAST_SHARE_PAGES;
	if (fits) {
		*member = (struct mls_budget_member){.granted = MLS_LEAST_SHARE_PAGES};
		LIST_INSERT_HEAD(&budget->members, member, link);
		budget->member_count++;
		budget->granted += member->granted;
		set_targets(budget);
	}
	pthread_mutex_unlock(&budget->lock);
	return fits;
}

void
mls_budget_leave(struct mls_cache_budget *budget, struct mls_budget_member *member)
{
	pthread_mutex_lock(&budget->lock);
	LIST_REMOVE(member, link);
	budget->member_count--;
	budget->granted -= member->granted;
	set_targets(budget);
	pthread_mutex_unlock(&budget->lock);
}

uint32_t
mls_budget_update(struct mls_cache_budget *budget, struct mls_budget_member *member,
		  uint32_t capacity, struct mls_demand demand)
{
	uint32_t allowed;
	uint64_t others;

	pthread_mutex_lock(&budget->lock);
	if (demand.active != member->demand.active || demand.held != member->demand.held ||
	    demand.wanted != member->demand.wanted) {
		member->demand = demand;
		set_targets(budget);
	}
	others = budget->granted - member->granted;
	allowed = mls_min(member->target,
			  mls_max(capacity, budget->pages - mls_min(others, budget->pages)));
	member->granted = mls_max(allowed, capacity);
	budget->granted = others + member->granted;
	pthread_mutex_unlock(&budget->lock);
	return allowed;
}
