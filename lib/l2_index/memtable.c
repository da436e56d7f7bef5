/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/memtable.h"

#include "base/fiber.h"
#include "base/secret.h"

#define SLOTS_PER_PAUSE 16384u
#define GROUP_ENTRIES 256u
/* The reverse keys of one stretch of this length set the same bits of a filter. */
#define STRETCH_KEYS 1024u

/* At most half of the slots are ever in use. */
static size_t
slot_count(uint32_t capacity)
{
	return 4 * mls_pow2_floor(capacity - 1);
}

static size_t
table_bytes(uint32_t capacity)
{
	return slot_count(capacity) * sizeof(uint32_t) + capacity * sizeof(struct mls_entry) +
	       capacity / GROUP_ENTRIES * sizeof(uint64_t);
}

struct mls_memtable *
mls_memtable_create(uint32_t capacity)
{
	struct mls_memtable *memtable = mls_alloc_lines(sizeof(*memtable));

	assert(capacity > 1 && capacity <= MLS_MAX_MEMTABLE_ENTRIES);
	if (!memtable) {
		return NULL;
	}
	memtable->slots = mls_secret_alloc_table(table_bytes(capacity));
	if (!memtable->slots) {
		free(memtable);
		return NULL;
	}
	memtable->filters = (uint64_t *)(memtable->slots + slot_count(capacity));
	memtable->entries = (struct mls_entry *)(memtable->filters + capacity / GROUP_ENTRIES);
	memtable->slot_mask = slot_count(capacity) - 1;
	memtable->capacity = capacity;
	memtable->refs = 1;
	return memtable;
}

void
mls_memtable_get_ref(struct mls_memtable *memtable)
{
	if (memtable) {
		memtable->refs++;
	}
}

void
mls_memtable_put(struct mls_memtable *memtable)
{
	if (memtable && --memtable->refs == 0) {
		mls_secret_free((void *)memtable->slots, table_bytes(memtable->capacity));
		free(memtable);
	}
}

size_t
mls_memtable_bytes(const struct mls_memtable *memtable)
{
	return memtable ? table_bytes(memtable->capacity) : 0;
}

void
mls_memtable_clear(struct mls_memtable *memtable)
{
	size_t slots = memtable->count > 0 ? (size_t)memtable->slot_mask + 1 : 0;

	for (size_t i = 0; i < slots; i += SLOTS_PER_PAUSE) {
		memset((void *)&memtable->slots[i], 0,
		       mls_min(slots - i, SLOTS_PER_PAUSE) * sizeof(uint32_t));
		mls_fiber_pause();
	}
	memtable->count = 0;
	memtable->settled = 0;
	memtable->filtered_groups = 0;
}

void
mls_memtable_expect(const struct mls_memtable *memtable, const struct mls_record *records,
		    uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		mls_memtable_prefetch(memtable, mls_record_key(records[i].bytes));
		mls_prefetch(&memtable->entries[mls_min(memtable->count + i, memtable->capacity)]);
	}
}

void
mls_memtable_add(struct mls_memtable *memtable, const struct mls_record *records, uint32_t count)
{
	assert(count <= memtable->capacity - memtable->count);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t key = mls_record_key(records[i].bytes);
		struct mls_probe probe = mls_memtable_probe(key);
		struct mls_entry *entry = &memtable->entries[memtable->count++];

		entry->record = records[i];
		entry->previous = mls_memtable_seek(memtable, key, &probe);
		atomic_store_explicit(&memtable->slots[probe.slot & memtable->slot_mask],
				      probe.tag | memtable->count, memory_order_release);
	}
}

static uint64_t
filter_bits(uint64_t stretch)
{
	uint64_t hash = mls_mix(stretch);

	return UINT64_C(1) << (hash >> 58) | UINT64_C(1) << (hash >> 52 & 63);
}

static void
add_filter(struct mls_memtable *memtable)
{
	const struct mls_entry *entries =
		memtable->entries + (size_t)memtable->filtered_groups * GROUP_ENTRIES;
	uint64_t filter = 0;

	for (uint32_t i = 0; i < GROUP_ENTRIES; i++) {
		filter |= filter_bits(mls_reverse_key(entries[i].record.bytes) / STRETCH_KEYS);
	}
	memtable->filters[memtable->filtered_groups++] = filter;
}

static bool
may_have(const struct mls_memtable *memtable, uint32_t group, uint64_t first, uint64_t end)
{
	for (uint64_t stretch = first / STRETCH_KEYS;
	     group < memtable->filtered_groups && stretch * STRETCH_KEYS < end; stretch++) {
		if ((filter_bits(stretch) & ~memtable->filters[group]) == 0) {
			return true;
		}
	}
	return group >= memtable->filtered_groups;
}

void
mls_memtable_visit_reverse(struct mls_memtable *memtable, uint64_t first, uint64_t end,
			   void (*visit)(void *arg, const struct mls_record *record), void *arg)
{
	while (memtable->filtered_groups < memtable->count / GROUP_ENTRIES) {
		add_filter(memtable);
		mls_fiber_pause();
	}
	for (uint32_t at = 0; at < memtable->count; at += GROUP_ENTRIES) {
		if (!may_have(memtable, at / GROUP_ENTRIES, first, end)) {
			continue;
		}
		for (uint32_t i = at; i < mls_min(at + GROUP_ENTRIES, memtable->count); i++) {
			const struct mls_record *record = &memtable->entries[i].record;

			if (mls_reverse_key(record->bytes) - first < end - first &&
			    mls_record_kind(record->bytes) == MLS_PUT) {
				visit(arg, record);
			}
		}
		mls_fiber_pause();
	}
}
