/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The newest records of the main family: an array in order of arrival, and a hash table that finds
 * the latest for a key. The writer thread adds; any core looks up. An entry never changes.
 */

#ifndef MLS_INDEX_MEMTABLE_H
#define MLS_INDEX_MEMTABLE_H

#include "l2_index/record.h"

#define MLS_ENTRY_BITS 20u
#define MLS_MAX_MEMTABLE_ENTRIES (UINT32_C(1) << 19)

struct mls_entry {
	struct mls_record record;
	/* The number, from 1, of the entry that this one supersedes, or 0. */
	uint32_t previous;
};

struct mls_memtable {
	struct mls_entry *entries;
	/* An entry's number, from 1, under some bits of its key's hash. */
	_Atomic uint32_t *slots;
	uint32_t slot_mask;
	uint32_t capacity;

	_Alignas(MLS_CACHE_LINE) uint32_t count;
	/* The first so many entries count as having the SETTLED flag. */
	uint32_t settled;
	uint32_t refs;
	/*
	 * For each of the first groups of entries, a filter of their reverse keys. Made on demand.
	 */
	uint32_t filtered_groups;
	uint64_t *filters;
};

/* With one reference. NULL if memory is short. */
struct mls_memtable *mls_memtable_create(uint32_t capacity);
/* These two take NULL too. While it has a reference, a memtable is not used anew. */
void mls_memtable_get_ref(struct mls_memtable *memtable);
void mls_memtable_put(struct mls_memtable *memtable);
size_t mls_memtable_bytes(const struct mls_memtable *memtable);

/* Empties one that nobody reads. Waits. */
void mls_memtable_clear(struct mls_memtable *memtable);

/* Asks the processor for the memory that adding these records will touch. */
void mls_memtable_expect(const struct mls_memtable *memtable, const struct mls_record *records,
			 uint32_t count);

/* There must be room. */
void mls_memtable_add(struct mls_memtable *memtable, const struct mls_record *records,
		      uint32_t count);

/*
 * Visits in order of arrival the puts whose reverse keys lie in [first, end), a short range. It
 * passes over the groups of entries that have none. Waits: hold a reference.
 */
void mls_memtable_visit_reverse(struct mls_memtable *memtable, uint64_t first, uint64_t end,
				void (*visit)(void *arg, const struct mls_record *record),
				void *arg);

/*
 * Sixteen adjacent keys share a hash and take adjacent slots, so that a large request touches few
 * cache lines. Probes then step past such a run.
 */
#define MLS_PROBE_STEP 17u

struct mls_probe {
	uint32_t slot;
	uint32_t tag;
};

static inline struct mls_probe
mls_memtable_probe(uint64_t key)
{
	uint64_t hash = mls_mix(key / 16);

	return (struct mls_probe){
		.slot = (uint32_t)(hash >> 40) + key % 16,
		.tag = ((uint32_t)(hash >> 16) + (uint32_t)key) << MLS_ENTRY_BITS,
	};
}

static inline void
mls_memtable_prefetch(const struct mls_memtable *memtable, uint64_t key)
{
	mls_prefetch(
		(const void *)&memtable->slots[mls_memtable_probe(key).slot & memtable->slot_mask]);
}

/* The number of the key's latest entry, or 0. The probe is left at its slot, or at a free one. */
static inline uint32_t
mls_memtable_seek(const struct mls_memtable *memtable, uint64_t key, struct mls_probe *probe)
{
	for (;; probe->slot += MLS_PROBE_STEP) {
		uint32_t held = atomic_load_explicit(
			&memtable->slots[probe->slot & memtable->slot_mask], memory_order_acquire);
		uint32_t number = held ^ probe->tag;

		if (held == 0) {
			return 0;
		}
		if (number >> MLS_ENTRY_BITS == 0 &&
		    mls_record_key(memtable->entries[number - 1].record.bytes) == key) {
			return number;
		}
	}
}

static inline const uint8_t *
mls_memtable_get(const struct mls_memtable *memtable, uint64_t key)
{
	struct mls_probe probe = mls_memtable_probe(key);
	uint32_t number = mls_memtable_seek(memtable, key, &probe);

	return number ? memtable->entries[number - 1].record.bytes : NULL;
}

#endif
