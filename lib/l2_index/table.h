/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A sorted table: a log that never changes, of leaves in groups.
 *
 *   | leaf | leaf | ... | index | index |   | leaf | ... | index | index |
 *
 * A leaf is records end to end, and only the table's last is not full. A group's index block, kept
 * twice, has the first key of each of its leaves and, above the bottom level, a Bloom filter of its
 * keys. The log's meta has the first key of each group, so a damaged block costs at most a leaf.
 */

#ifndef MLS_INDEX_TABLE_H
#define MLS_INDEX_TABLE_H

#include "l1_logstore/store.h"
#include "l2_index/record.h"

#define MLS_GROUP_LEAVES 512u
#define MLS_FILTERED_GROUP_LEAVES 32u
#define MLS_FILTER_WORDS (MLS_BLOCK_SIZE / 8 - MLS_FILTERED_GROUP_LEAVES)
#define MLS_MAX_TABLE_LEAVES 4096u
/* The blocks that one page of a table's map covers: see map.h. */
#define MLS_MAP_BLOCKS (MLS_BLOCK_SIZE / (8u + MLS_ENTRY_SIZE))

/* Compaction works in steps, and a step may use up only the front of a table. */
enum mls_clip {
	MLS_WHOLE,
	/* The front went to the level below. */
	MLS_CLIPPED_SOURCE,
	/* The front was written anew on the same level. */
	MLS_CLIPPED_TARGET,
};

/* What a table's meta says. The table holds no key outside [first, end). */
struct mls_table_summary {
	uint64_t first;
	uint64_t end;
	uint32_t records;
	uint32_t unsettled;
	uint32_t poisoned;
	bool filtered;
	enum mls_clip clip;
};

/* Any core may read. `summary.first`, `summary.clip` and the last two fields are the writer's. */
struct mls_table {
	uint64_t *group_keys;
	/* One for each block; and after those, one for each page of its map. */
	mls_cache_slot *slots;
	mls_cache_slot *map_slots;
	uint32_t record_size;
	uint32_t leaf_records;
	uint32_t leaves;
	uint32_t group_leaves;
	uint32_t groups;
	/* It has a record for every key from this one on, or else MLS_NO_KEY. */
	uint64_t dense_from;
	struct mls_table_summary summary;
	struct mls_log *log;
	uint32_t refs;
	/* Damage was seen: write it anew. */
	bool rewrite;
};

/* A block of a table, and the keys that depend on it. */
struct mls_table_block {
	struct mls_table *table;
	uint32_t group;
	uint32_t index;
	/* An index block has a twin, and a leaf has records. */
	bool twinned;
	uint32_t records;
	uint64_t first;
	uint64_t end;
};

/* The rest of the leaf in which a key was found, which is where the next key is likely to be. */
struct mls_finger {
	const uint8_t *next;
	const uint8_t *end;
};

static inline uint32_t
mls_table_group_leaves(bool filtered)
{
	return filtered ? MLS_FILTERED_GROUP_LEAVES : MLS_GROUP_LEAVES;
}

/* The blocks of the log, and the bytes of its meta, for a table of so many leaves. */
uint32_t mls_table_blocks(uint32_t leaves, bool filtered);
uint32_t mls_table_meta_size(uint32_t leaves, bool filtered);

/* Fills in the log's meta. `group_keys` may be NULL to leave those as they are. */
void mls_table_encode_meta(struct mls_log *log, const struct mls_table_summary *summary,
			   const uint64_t *group_keys, uint32_t groups);

/* Takes a reference to the log. The table has one itself. Returns 0, -EBADMSG or -ENOMEM. */
int mls_table_open(struct mls_log *log, uint32_t record_size, struct mls_table **table);
void mls_table_put(struct mls_table *table, struct mls_cache *cache);

void mls_table_filter_add(uint8_t *index_block, uint64_t key);
bool mls_table_filter_excludes(const struct mls_table *table, const uint8_t *index_block,
			       uint64_t key);

/* The group that covers `key`, and then the leaf, counted within the group. */
uint32_t mls_table_find_group(const struct mls_table *table, uint64_t key);
uint32_t mls_table_find_leaf(const struct mls_table_block *group, const uint8_t *index_block,
			     uint64_t key);

struct mls_table_block mls_table_index_block(struct mls_table *table, uint32_t group);
struct mls_table_block mls_table_leaf_block(const struct mls_table_block *group,
					    const uint8_t *index_block, uint32_t leaf);

/* The leaves that an index block lists. */
static inline uint32_t
mls_table_group_size(const struct mls_table_block *group)
{
	return group->index - group->group * (group->table->group_leaves + 2);
}

/*
 * Looks for the record that covers a key, in the cache alone. Returns 0 and sets `*record`,
 * -ENOENT, or -EAGAIN and sets `miss`.
 */
int mls_table_get(struct mls_table *table, const struct mls_cache *cache, uint64_t key,
		  const uint8_t **record, struct mls_finger *finger, struct mls_table_block *miss);

/* The same, but sets `*hint` to the likeliest record, which is on its way from memory. */
int mls_table_prefetch(struct mls_table *table, const struct mls_cache *cache, uint64_t key,
		       const uint8_t **hint);

/* The record that covers a key, or NULL, in a leaf of the main family that the caller holds. */
const uint8_t *mls_leaf_find(const uint8_t *leaf, uint32_t records, uint64_t key);

/* Reads a block, or its twin; or else makes an index block anew from its leaves. Waits. */
int mls_table_read(struct mls_reader *reader, const struct mls_table_block *block, uint32_t ahead,
		   uint8_t *out);

#endif
