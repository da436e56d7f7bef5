/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* What was taken before the pool ran out stays taken. */
static bool
take(struct sim_pool *pool, uint64_t block, uint64_t count)
{
	for (uint64_t unit = block / pool->unit_blocks; unit * pool->unit_blocks < block + count;
	     unit++) {
		SIM_REQUIRE(unit < pool->units, "block %" PRIu64 " is beyond the base", block);
		if (pool->has_storage[unit]) {
			continue;
		}
		if (pool->used + pool->unit_blocks > pool->capacity) {
			return false;
		}
		pool->has_storage[unit] = true;
		pool->used += pool->unit_blocks;
		pool->peak = SIM_MAX(pool->peak, pool->used);
	}
	return true;
}

static void
give(struct sim_pool *pool, uint64_t block, uint64_t count)
{
	for (uint64_t unit = (block + pool->unit_blocks - 1) / pool->unit_blocks;
	     (unit + 1) * pool->unit_blocks <= block + count; unit++) {
		pool->used -= pool->has_storage[unit] ? pool->unit_blocks : 0;
		pool->has_storage[unit] = false;
	}
	pool->capacity = pool->greedy ? pool->used : pool->capacity;
}

static void
require_storage(const struct sim_pool *pool, const struct mls_device_request *request)
{
	static const uint8_t zeroes[MLS_BLOCK_SIZE];

	for (uint64_t i = 0; i < request->count; i++) {
		SIM_REQUIRE(pool->has_storage[(request->block + i) / pool->unit_blocks] ||
				    memcmp((uint8_t *)request->buf + i * MLS_BLOCK_SIZE, zeroes,
					   MLS_BLOCK_SIZE) == 0,
			    "block %" PRIu64 " is written with no storage behind it",
			    request->block + i);
	}
}

static void
refuse(void *arg)
{
	struct mls_device_request *request = arg;

	request->done(request, -EIO);
}

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct sim_pool *pool = SIM_OWNER(queue, struct sim_pool, queue);

	pool->crashing &= pool->seen_loads == pool->device->loads;
	pool->seen_loads = pool->device->loads;
	if (!pool->crashing && request->op == MLS_DEVICE_UNMAP) {
		give(pool, request->block, request->count);
	} else if (!pool->crashing && request->op == MLS_DEVICE_WRITE) {
		require_storage(pool, request);
		if (!take(pool, request->block, request->count)) {
			sim_after(pool->device->executor, SIM_US, refuse, request);
			return;
		}
	}
	pool->device->queue.submit(&pool->device->queue, request);
}

static int
allocate(struct mls_thin_base *base, uint64_t block, uint64_t count)
{
	struct sim_pool *pool = SIM_OWNER(base, struct sim_pool, base);

	return pool->crashing || take(pool, block, count) ? 0 : -ENOSPC;
}

void
sim_pool_init(struct sim_pool *pool, struct sim_volume *v, uint32_t unit_blocks, bool file,
	      uint64_t most_blocks)
{
	*pool = (struct sim_pool){
		.base = {unit_blocks, file ? allocate : NULL},
		.queue = {submit},
		.device = &v->device,
		.capacity = SIM_FOREVER,
		.unit_blocks = file ? 1 : unit_blocks,
	};
	pool->units = most_blocks / pool->unit_blocks + 1;
	pool->has_storage = sim_alloc(pool->units * sizeof(*pool->has_storage));
	v->params.thin = &pool->base;
	v->params.writer.queue = &pool->queue;
	v->params.compactor.queue = v->params.compactor.queue != NULL ? &pool->queue : NULL;
}

void
sim_pool_fini(struct sim_pool *pool)
{
	free(pool->has_storage);
}
