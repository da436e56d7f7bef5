/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/shape.h"

/* An entry with its frame, a block reference to settle it, and one to merge an entry of the last
 * WAL. */
#define WAL_BYTES_PER_ENTRY 60u
/* A step may use up only the front of a table, and leaves at most two such on a level. */
#define CLIPPED_TABLES(levels) (2u * (levels))

static bool
reaches(uint64_t from, uint64_t ratio, unsigned steps, uint64_t goal)
{
	while (steps-- > 0 && from < goal) {
		from *= ratio;
	}
	return from >= goal;
}

struct mls_tree_shape
mls_tree_shape(const struct mls_index_shape *shape, enum mls_family family)
{
	struct mls_tree_shape tree = {
		.record_size = family == MLS_FAMILY_MAIN ? MLS_RECORD_SIZE : MLS_WORD_RECORD_SIZE,
		.levels = 1,
		.limits = {shape->keys[family]},
	};
	/* Below 4 the upper levels would cost more room than they save writes. */
	uint64_t ratio = mls_min(4, shape->level_ratio);

	tree.table_leaves = mls_min(shape->table_leaves,
				    mls_div_up(tree.limits[0], MLS_BLOCK_SIZE / tree.record_size));
	tree.table_records = tree.table_leaves * (MLS_BLOCK_SIZE / tree.record_size);
	/* The fewest levels that the ratio allows, and then the smallest ratio that they allow. */
	while (tree.levels < MLS_MAX_LEVELS &&
	       !reaches(shape->memtable_entries, shape->level_ratio, tree.levels, tree.limits[0])) {
		tree.levels++;
	}
	while (!reaches(shape->memtable_entries, ratio, tree.levels, tree.limits[0])) {
		ratio++;
	}
	for (unsigned i = 1; i < tree.levels; i++) {
		tree.limits[i] = tree.limits[i - 1] / ratio;
	}
	return tree;
}

uint64_t
mls_level_max_tables(const struct mls_tree_shape *tree, uint64_t records)
{
	return 2 * records / tree->table_records + 2;
}

uint64_t
mls_max_backlog(const struct mls_index_shape *shape)
{
	return shape->memtable_entries + shape->memtable_entries / 4;
}

uint64_t
mls_wal_bytes(const struct mls_index_shape *shape)
{
	return (uint64_t)shape->memtable_entries * WAL_BYTES_PER_ENTRY + shape->note_bytes + 4;
}

void
mls_index_needs_parity(struct mls_index_needs *needs, const struct mls_index_shape *shape,
		       uint64_t count, bool grows, uint64_t span, uint32_t chunk_blocks)
{
	if (shape->parity) {
		needs->blocks += count * mls_store_parity_room(grows, span, chunk_blocks);
		needs->snapshot_bytes += count * MLS_PARITY_SNAPSHOT_BYTES;
	}
}

static void
add_tables(struct mls_index_needs *needs, uint64_t count, uint32_t leaves, bool filtered,
	   unsigned fanout)
{
	uint32_t blocks = mls_table_blocks(leaves, filtered);

	needs->snapshot_bytes += count * (mls_store_snapshot_bytes(fanout, blocks) +
					  mls_table_meta_size(leaves, filtered));
}

static void
add_family(struct mls_index_needs *needs, const struct mls_index_shape *shape,
	   enum mls_family family, unsigned fanout, uint32_t chunk_blocks)
{
	const struct mls_tree_shape tree = mls_tree_shape(shape, family);
	const uint64_t keys = shape->keys[family];
	const uint32_t leaf_records = MLS_BLOCK_SIZE / tree.record_size;
	const uint32_t largest = tree.table_leaves;
	const uint64_t span = mls_log_span(fanout, 1, mls_table_blocks(largest, true));
	const uint32_t clipped = CLIPPED_TABLES(tree.levels);
	/* A checkpoint may hand in any number of words. */
	const uint64_t overshoot = family == MLS_FAMILY_WORDS ? keys : 2 * mls_max_backlog(shape);

	for (unsigned level = 0; level < tree.levels; level++) {
		uint64_t records = mls_min(keys, tree.limits[level] + overshoot);
		uint64_t tables = mls_level_max_tables(&tree, records) + 2;
		/* Each table may end in a short leaf, a short group and a short chunk. */
		uint64_t leaves = records / leaf_records + tables;
		uint64_t blocks =
			leaves + 2 * (leaves / mls_table_group_leaves(level > 0) + tables);

		needs->blocks += mls_log_span(fanout, 1, blocks) + tables * (chunk_blocks - 1);
		add_tables(needs, tables, largest, level > 0, fanout);
		mls_index_needs_parity(needs, shape, tables, false, span, chunk_blocks);
	}
	needs->blocks += clipped * (span + chunk_blocks);
	mls_index_needs_parity(needs, shape, clipped, false, span, chunk_blocks);
	/* One table is unfinished at a time, but version 1 counted one for each family. */
	if (shape->parity) {
		needs->unfinished_blocks = mls_max(
			needs->unfinished_blocks,
			span + chunk_blocks + mls_store_parity_room(false, span, chunk_blocks));
	} else {
		needs->blocks += span + chunk_blocks;
	}
}

struct mls_index_needs
mls_index_needs(const struct mls_index_shape *shape, unsigned fanout, uint32_t chunk_blocks)
{
	uint64_t wal_blocks = mls_wal_bytes(shape) / MLS_BLOCK_SIZE;
	struct mls_index_needs needs = {
		.blocks = 2 * (mls_log_span(fanout, 1, wal_blocks) + chunk_blocks),
		.snapshot_bytes =
			2 * (mls_store_snapshot_bytes(fanout, wal_blocks) + MLS_BLOCK_SIZE),
	};

	mls_index_needs_parity(&needs, shape, 2, true, mls_log_span(fanout, 1, wal_blocks),
			       chunk_blocks);
	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		add_family(&needs, shape, family, fanout, chunk_blocks);
	}
	needs.blocks += needs.unfinished_blocks;
	return needs;
}
