/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A cache of decrypted blocks that any core reads without a lock and only the writer thread fills.
 *
 * There is no hash table: whoever owns a block keeps a slot for it, which holds the number of its
 * page or 0. A core may use a page from inside a section of the cache's grace; a fiber of the
 * writer thread may use it until it next waits.
 */

#ifndef MLS_BASE_CACHE_H
#define MLS_BASE_CACHE_H

#include "base/fiber.h"
#include "base/grace.h"

typedef _Atomic uint32_t mls_cache_slot;

struct mls_cache {
	/* Indexed by page number, from 1. */
	uint8_t *pages;
	atomic_bool *referenced;
	/* It has had to evict since it last grew. */
	atomic_bool crowded;

	_Alignas(MLS_CACHE_LINE) mls_cache_slot **owners;
	struct mls_grace *grace;
	/* The pages that it may use now, and the most that it can be resized to. */
	uint32_t capacity;
	uint32_t most;
	/* Pages past the capacity that were taken before it shrank, and are not back yet. */
	uint32_t leaving;
	bool *favoured;
	uint32_t favoured_count;
	/* Pages from here on were never used, and take no memory. */
	uint32_t untouched;
	uint32_t hand;
	uint32_t *free;
	uint32_t free_count;
	struct mls_mutex evicting;
};

/* `grace` is NULL if only the writer thread reads. Returns 0 or -ENOMEM. */
int mls_cache_init(struct mls_cache *cache, uint32_t capacity, struct mls_grace *grace);
void mls_cache_destroy(struct mls_cache *cache);

static inline const uint8_t *
mls_cache_get(const struct mls_cache *cache, const mls_cache_slot *slot)
{
	uint32_t page = atomic_load_explicit(slot, memory_order_acquire);

	if (page == 0) {
		return NULL;
	}
	/* Written only when it changes, so that a hot page's flag stays shared between cores. */
	if (!atomic_load_explicit(&cache->referenced[page], memory_order_relaxed)) {
		atomic_store_explicit(&cache->referenced[page], true, memory_order_relaxed);
	}
	return cache->pages + mls_bytes(page);
}

/* Pages that can be taken with no eviction. */
uint32_t mls_cache_room(const struct mls_cache *cache);
size_t mls_cache_bytes(const struct mls_cache *cache);

/* Takes a page for the caller to fill. Waits, if it must evict. */
uint8_t *mls_cache_take(struct mls_cache *cache);

/* Puts a taken page in a slot. With no slot, or one that is filled already, gives it back. */
void mls_cache_put(struct mls_cache *cache, uint8_t *page, mls_cache_slot *slot);

/*
 * For the page in this slot, if any, which saves reads for many others: it is not evicted while
 * such pages are under three quarters of the cache.
 */
void mls_cache_favour(struct mls_cache *cache, const mls_cache_slot *slot);

/*
 * Sets the capacity, up to the one that it was made with. To shrink, it waits, and gives memory
 * back to the system. One fiber at a time.
 */
void mls_cache_resize(struct mls_cache *cache, uint32_t capacity);

/* Empties slots that no core can reach any more. */
void mls_cache_drop(struct mls_cache *cache, mls_cache_slot *slots, size_t count);

#endif
