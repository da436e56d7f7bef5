/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/cache_share.h"

#define MIN_CACHE_MIB 8u
#define MAX_DEFAULT_CACHE_MIB 512u
#define PAGES_PER_MIB (MLS_MIB / MLS_BLOCK_SIZE)

#define ACTIVE_NS (3 * MLS_SECOND)
#define ACTIVE_PERIOD_NS (100 * MLS_MS)
#define IDLE_PERIOD_NS MLS_SECOND

/* Enough for the whole logical table. */
static uint64_t
wanted_mib(const struct mls_volume_state *state)
{
	uint64_t mib = mls_div_up(state->header.geometry.size * MLS_RECORD_SIZE * 7 / 4, MLS_MIB);

	return mls_clamp(mib, MIN_CACHE_MIB, MLS_MAX_CACHE_MIB);
}

/* A node stands for 85 table blocks, and is worth keeping longer than they are. */
static struct mls_cache_sizes
divide(uint32_t pages)
{
	const uint32_t node_pages = mls_max(pages / 16, 8);

	return (struct mls_cache_sizes){pages - node_pages, node_pages};
}

struct mls_cache_sizes
mls_cache_sizes(const struct mls_volume_state *state)
{
	const struct mls_volume_params *params = state->params;

	if (params->cache_budget) {
		return divide(mls_budget_pages(params->cache_budget));
	}
	if (params->tuning && params->tuning->cache_pages != 0) {
		return divide(params->tuning->cache_pages);
	}
	return divide(PAGES_PER_MIB *
		      (params->cache_mib != 0 ? params->cache_mib
					      : mls_min(wanted_mib(state), MAX_DEFAULT_CACHE_MIB)));
}

int
mls_cache_share_join(struct mls_cache_share *share, const struct mls_volume_state *state,
		     struct mls_error *error)
{
	struct mls_cache_budget *budget = state->params->cache_budget;

	share->state = state;
	share->joined = budget && mls_budget_join(budget, &share->member);
	if (budget && !share->joined) {
		return mls_error_set(error, -ENOMEM,
				     "the shared cache budget of %" PRIu64
				     " MiB has no room for another volume, as each takes 1 MiB; "
				     "give this one a cache_mib of its own",
				     (uint64_t)(mls_budget_pages(budget) / PAGES_PER_MIB));
	}
	return 0;
}

static void
resize(const struct mls_cache_share *share, uint32_t pages)
{
	const struct mls_cache_sizes sizes = divide(pages);

	mls_cache_resize(mls_blocks_cache(share->state->blocks), sizes.table_pages);
	mls_cache_resize(&share->state->store->nodes.pages, sizes.node_pages);
}

/* Tells the budget how things stand, and resizes. Returns whether that gave any pages up. */
static bool
follow_budget(struct mls_cache_share *share)
{
	const struct mls_volume_state *state = share->state;
	const struct mls_cache *tables = mls_blocks_cache(state->blocks);
	const struct mls_cache *nodes = &state->store->nodes.pages;
	const uint32_t capacity = tables->capacity + nodes->capacity;
	const uint64_t served = mls_blocks_served(state->blocks);
	uint32_t allowed;

	if (served != share->served) {
		share->served = served;
		share->active_until = mls_fiber_now() + ACTIVE_NS;
	}
	allowed = mls_budget_update(
		state->params->cache_budget, &share->member, capacity,
		(struct mls_demand){
			.active = mls_fiber_now() < share->active_until,
			.held = (mls_cache_bytes(tables) + mls_cache_bytes(nodes)) / MLS_BLOCK_SIZE,
			.wanted = wanted_mib(state) * PAGES_PER_MIB,
		});
	resize(share, allowed);
	return allowed < capacity;
}

static void
share_main(void *arg)
{
	struct mls_cache_share *share = arg;

	while (!share->stopping) {
		if (!follow_budget(share) && !share->stopping) {
			uint64_t now = mls_fiber_now();

			mls_event_wait_until(&share->stop,
					     now + (now < share->active_until ? ACTIVE_PERIOD_NS
									      : IDLE_PERIOD_NS));
		}
	}
}

int
mls_cache_share_start(struct mls_cache_share *share)
{
	if (!share->joined) {
		return 0;
	}
	resize(share, MLS_LEAST_SHARE_PAGES);
	share->active_until = mls_fiber_now() + ACTIVE_NS;
	return mls_fiber_group_spawn(&share->fiber, mls_fiber_thread(), share_main, share);
}

void
mls_cache_share_stop(struct mls_cache_share *share)
{
	share->stopping = true;
	mls_event_signal(&share->stop);
	mls_fiber_group_join(&share->fiber);
}

void
mls_cache_share_leave(struct mls_cache_share *share)
{
	if (share->joined) {
		mls_budget_leave(share->state->params->cache_budget, &share->member);
	}
}
