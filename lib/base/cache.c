/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/cache.h"

#include "base/secret.h"

/* Pages are evicted several at a time, so that they share one grace period. */
#define MOST_VICTIMS 64u
/* The most pages given back at once, which keeps each turn short. */
#define MOST_RELEASED 128u

int
mls_cache_init(struct mls_cache *cache, uint32_t capacity, struct mls_grace *grace)
{
	size_t slots = (size_t)capacity + 1;

	*cache = (struct mls_cache){
		.pages = mls_secret_alloc_table(mls_bytes(slots)),
		.referenced = calloc(slots, sizeof(*cache->referenced)),
		.owners = calloc(slots, sizeof(*cache->owners)),
		.free = calloc(slots, sizeof(*cache->free)),
		.favoured = calloc(slots, sizeof(*cache->favoured)),
		.grace = grace,
		.capacity = capacity,
		.most = capacity,
		.untouched = 1,
	};
	return cache->pages && cache->referenced && cache->owners && cache->free && cache->favoured
		       ? 0
		       : -ENOMEM;
}

void
mls_cache_destroy(struct mls_cache *cache)
{
	mls_secret_free(cache->pages, mls_bytes((size_t)cache->most + 1));
	free(cache->referenced);
	free(cache->owners);
	free(cache->free);
	free(cache->favoured);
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

/* Takes a page out of its slot. Cores may still be reading it. */
static void
disown(struct mls_cache *cache, uint32_t page)
{
	atomic_store(cache->owners[page], 0);
	cache->owners[page] = NULL;
	cache->favoured_count -= cache->favoured[page];
	cache->favoured[page] = false;
}

static void
give_back(struct mls_cache *cache, uint32_t page)
{
	if (page <= cache->capacity) {
		cache->free[cache->free_count++] = page;
	} else {
		cache->leaving--;
	}
}

/*
 * The clock algorithm. In its second turn it takes pages that are in use, so that readers cannot
 * stall it, and in its third, favoured ones if it has found no other.
 */
static void
evict(struct mls_cache *cache)
{
	const uint64_t turn = cache->capacity;
	uint32_t wanted = mls_clamp(cache->capacity / 32, 1, MOST_VICTIMS);
	uint32_t victims[MOST_VICTIMS];
	uint32_t count = 0;

	atomic_store_explicit(&cache->crowded, true, memory_order_relaxed);
	for (uint64_t step = 0; step < (count > 0 ? 2 : 3) * turn && count < wanted; step++) {
		uint32_t page = cache->hand = cache->hand < cache->capacity ? cache->hand + 1 : 1;
		bool spared = cache->favoured[page] && cache->favoured_count <= turn / 4 * 3 &&
			      step < 2 * turn;

		if (!spared && cache->owners[page] &&
		    (!atomic_exchange(&cache->referenced[page], false) || step >= turn)) {
			disown(cache, page);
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
		give_back(cache, victims[--count]);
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

	if (!slot || atomic_load_explicit(slot, memory_order_relaxed) != 0 ||
	    number > cache->capacity) {
		give_back(cache, number);
		return;
	}
	cache->owners[number] = slot;
	atomic_store_explicit(&cache->referenced[number], true, memory_order_relaxed);
	atomic_store_explicit(slot, number, memory_order_release);
}

void
mls_cache_favour(struct mls_cache *cache, const mls_cache_slot *slot)
{
	uint32_t page = atomic_load_explicit(slot, memory_order_relaxed);

	if (page != 0 && !cache->favoured[page]) {
		cache->favoured[page] = true;
		cache->favoured_count++;
	}
}

/* Gives up the highest pages, whatever they hold, so that the rest stay in one piece of memory. */
static void
release_top(struct mls_cache *cache, uint32_t count)
{
	uint32_t free_count;

	/* So that no eviction is halfway. */
	mls_mutex_lock(&cache->evicting);
	cache->capacity -= count;
	cache->untouched = cache->capacity + 1;
	cache->leaving = count;
	free_count = cache->free_count;
	cache->free_count = 0;
	for (uint32_t i = 0; i < free_count; i++) {
		give_back(cache, cache->free[i]);
	}
	for (uint32_t page = cache->untouched; page < cache->untouched + count; page++) {
		if (cache->owners[page]) {
			disown(cache, page);
			give_back(cache, page);
		}
	}
	mls_mutex_unlock(&cache->evicting);
	while (cache->leaving > 0) {
		mls_fiber_sleep(MLS_MS);
	}
	if (cache->grace) {
		mls_grace_wait(cache->grace);
	}
	mls_secret_release(cache->pages + mls_bytes(cache->untouched), mls_bytes(count));
}

void
mls_cache_resize(struct mls_cache *cache, uint32_t capacity)
{
	assert(capacity >= 4 && capacity <= cache->most);
	if (capacity > cache->capacity) {
		atomic_store_explicit(&cache->crowded, false, memory_order_relaxed);
	}
	while (cache->untouched - 1 > capacity) {
		cache->capacity = cache->untouched - 1;
		/* By a quarter at most, so that whoever holds a share of the pages leaves some. */
		release_top(cache, mls_min(cache->capacity - capacity,
					   mls_min(cache->capacity / 4, MOST_RELEASED)));
		mls_fiber_pause();
	}
	cache->capacity = capacity;
}

void
mls_cache_drop(struct mls_cache *cache, mls_cache_slot *slots, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t page = atomic_load_explicit(&slots[i], memory_order_relaxed);

		if (page != 0) {
			disown(cache, page);
			give_back(cache, page);
		}
	}
}
