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

	_Alignas(MLS_CACHE_LINE) mls_cache_slot **owners;
	struct mls_grace *grace;
	uint32_t capacity;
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

/* Empties slots that no core can reach any more. */
void mls_cache_drop(struct mls_cache *cache, mls_cache_slot *slots, size_t count);

#endif
