/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How large the levels of the index may grow, and so how much room it needs at worst.
 *
 * The *backlog* is the records that wait to be merged. Each step of compaction writes one table at
 * most and lowers it, and puts are admitted as it falls. One *generation* of the index, which is
 * all that one commit names, is therefore bounded:
 *
 * - A level holds at most its limit plus twice the backlog, and never more than one record a key.
 * - A level with too many tables joins two neighbours, so it has at most two for each table's
 *   worth of records. Each is charged a short leaf, index block and chunk.
 * - At most two tables of a level hold records that were already merged down.
 * - There are two WALs, each allocated in full at its start. A WAL keeps room for all that merging
 *   the frozen memtable can report, so a checkpoint can always end.
 *
 * The reserve holds two generations (volume/format/geometry.c). While a commit is under way, a step
 * may have to wait for it to end.
 */

#ifndef MLS_INDEX_SHAPE_H
#define MLS_INDEX_SHAPE_H

#include "l2_index/version.h"

enum mls_family {
	/* Has the WAL and the memtables, and reports superseded puts. */
	MLS_FAMILY_MAIN,
	/* From a put's reverse key to its key. Derived from each memtable, so it needs no WAL. */
	MLS_FAMILY_REVERSE,
	/* Words that the layer above hands in at each checkpoint. */
	MLS_FAMILY_WORDS,
	MLS_FAMILIES,
};

/* Buckets of the log store. A table's is mls_table_bucket. */
#define MLS_BUCKET_WAL 1u
#define MLS_BUCKET_TABLES MLS_FIRST_FIXED_BUCKET

struct mls_index_shape {
	uint32_t memtable_entries;
	uint32_t table_leaves;
	uint32_t level_ratio;
	/* The longest note that a WAL starts with. */
	uint32_t note_bytes;
	/* The most keys that each family can hold at once. */
	uint64_t keys[MLS_FAMILIES];
	/* Whether the needs are to include parity, as from format version 2. */
	bool parity;
};

struct mls_tree_shape {
	uint32_t record_size;
	uint32_t table_leaves;
	uint32_t table_records;
	uint32_t levels;
	/* A level above the bottom that holds more than this is merged down. */
	uint64_t limits[MLS_MAX_LEVELS];
};

/* One whole generation of the index, at worst. */
struct mls_index_needs {
	uint64_t blocks;
	/* Of those, for the table that is being written or moved, which no commit pins. */
	uint64_t unfinished_blocks;
	uint64_t snapshot_bytes;
};

static inline uint32_t
mls_table_bucket(enum mls_family family, unsigned level)
{
	return MLS_BUCKET_TABLES * (family + 1) + level;
}

struct mls_tree_shape mls_tree_shape(const struct mls_index_shape *shape, enum mls_family family);

/* The most tables that a level keeps for so many records: beyond it, two neighbours fit in one. */
uint64_t mls_level_max_tables(const struct mls_tree_shape *tree, uint64_t records);

/* The most records that may wait to be merged: in the memtables, or over a level's limit. */
uint64_t mls_max_backlog(const struct mls_index_shape *shape);

uint64_t mls_wal_bytes(const struct mls_index_shape *shape);

/* Adds the parity of so many logs of up to `span` positions, if the shape has parity. */
void mls_index_needs_parity(struct mls_index_needs *needs, const struct mls_index_shape *shape,
			    uint64_t count, bool grows, uint64_t span, uint32_t chunk_blocks);

struct mls_index_needs mls_index_needs(const struct mls_index_shape *shape, unsigned fanout,
				       uint32_t chunk_blocks);

#endif
