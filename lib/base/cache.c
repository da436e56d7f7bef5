/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/cache.h"

#include "base/secret.h"

/* Pages are evicted several at a time, so that they share one grace period. */
#define MOST_VICTIMS 64u

int
mls_cache_init(struct mls_cache *cache, uint32_t capacity, struct mls_grace *grace)
{
	size_t slots = (size_t)capacity + 1;

	*cache = (struct mls_cache){
		.pages = mls_secret_alloc_table(mls_bytes(slots)),
		.referenced = calloc(slots, sizeof(*cache->referenced)),
		.owners = calloc(slots, sizeof(*cache->owners)),
		.free = calloc(slots, sizeof(*cache->free)),
		.grace = grace,
		.capacity = capacity,
		.untouched = 1,
	};
	return cache->pages && cache->referenced && cache->owners && cache->free ? 0 : -ENOMEM;
}

void
mls_cache_destroy(struct mls_cache *cache)
{
	mls_secret_free(cache->pages, mls_bytes((size_t)cache->capacity + 1));
	free(cache->referenced);
	free(cache->owners);
	free(cache->free);
	memset(cache, 0, sizeof(*cache));
}

uint32_t
mls_cache_room(const struct mls_cache *cache)
{
	return cache->free_count + (cache->capacity + 1 - cache->untouched);
}

size_t
mls_cache_bytes(const struct mls_cache *cache)
{
	return mls_bytes(cache->untouched - 1);
}

/* The clock algorithm. In its second turn it takes any page, so that readers cannot stall it. */
static void
evict(struct mls_cache *cache)
{
	uint32_t wanted = mls_clamp(cache->capacity / 32, 1, MOST_VICTIMS);
	uint32_t victims[MOST_VICTIMS];
	uint32_t count = 0;

	for (uint64_t step = 0; step < 2 * (uint64_t)cache->capacity && count < wanted; step++) {
		uint32_t page = cache->hand = cache->hand < cache->capacity ? cache->hand + 1 : 1;
		bool referenced = atomic_exchange(&cache->referenced[page], false);

		if (cache->owners[page] && (!referenced || step >= cache->capacity)) {
			atomic_store(cache->owners[page], 0);
			cache->owners[page] = NULL;
			victims[count++] = page;
		}
	}
	if (count == 0) {
		/* Every page is being filled. */
		mls_fiber_sleep(10 * MLS_US);
	} else if (cache->grace) {
		mls_grace_wait(cache->grace);
	}
	while (count > 0) {
		cache->free[cache->free_count++] = victims[--count];
	}
}

uint8_t *
mls_cache_take(struct mls_cache *cache)
{
	if (mls_cache_room(cache) == 0) {
		mls_mutex_lock(&cache->evicting);
		while (mls_cache_room(cache) == 0) {
			evict(cache);
		}
		mls_mutex_unlock(&cache->evicting);
	}
	return cache->pages + mls_bytes(cache->free_count > 0 ? cache->free[--cache->free_count]
							      : cache->untouched++);
}

void
mls_cache_put(struct mls_cache *cache, uint8_t *page, mls_cache_slot *slot)
{
	uint32_t number = (page - cache->pages) / MLS_BLOCK_SIZE;

	if (!slot || atomic_load_explicit(slot, memory_order_relaxed) != 0) {
		cache->free[cache->free_count++] = number;
		return;
	}
	cache->owners[number] = slot;
	atomic_store_explicit(&cache->referenced[number], true, memory_order_relaxed);
	atomic_store_explicit(slot, number, memory_order_release);
}

void
mls_cache_drop(struct mls_cache *cache, mls_cache_slot *slots, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t page = atomic_load_explicit(&slots[i], memory_order_relaxed);

		if (page != 0) {
			atomic_store_explicit(&slots[i], 0, memory_order_relaxed);
			cache->owners[page] = NULL;
			cache->free[cache->free_count++] = page;
		}
	}
}
