/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/source.h"

/* The keys that are held against a filter between two pauses. */
#define SIFTED_AT_ONCE 8192u

static void
show_leaf(struct mls_source *source, uint32_t records)
{
	source->record = source->leaf;
	source->leaf_end = source->leaf + (size_t)records * source->record_size;
	source->key = records > 0 ? mls_record_key(source->leaf) : MLS_NO_KEY;
	source->fetched += records;
}

static void
refill_from_run(struct mls_source *source)
{
	size_t count = mls_min(source->run->count - source->run_position,
			       MLS_BLOCK_SIZE / source->record_size);

	if (count > 0) {
		mls_run_fetch(source->run, source->run_position, count, source->leaf);
	}
	source->run_position += count;
	show_leaf(source, count);
}

void
mls_source_open_run(struct mls_source *source, const struct mls_run *run, size_t position)
{
	source->run = run;
	source->run_position = position;
	refill_from_run(source);
}

size_t
mls_source_position(const struct mls_source *source)
{
	return source->run_position - (source->leaf_end - source->record) / source->record_size;
}

static int
read_block(struct mls_source *source, const struct mls_table_block *block, uint32_t ahead,
	   uint8_t *out)
{
	const uint8_t *page = NULL;

	if (mls_dropped_has(source->dropped, block)) {
		return -EBADMSG;
	}
	if (source->section) {
		unsigned section = mls_grace_enter(source->section);

		page = mls_cache_get(source->cache, &block->table->slots[block->index]);
		if (page) {
			memcpy(out, page, MLS_BLOCK_SIZE);
		}
		mls_grace_leave(source->section, section);
	}
	return page ? 0 : mls_table_read(source->reader, block, ahead, out);
}

static bool
index_is_sound(const struct mls_table_block *group, const uint8_t *index_block)
{
	uint64_t above = group->end;

	for (size_t i = mls_table_group_size(group); i-- > 0;) {
		uint64_t key = mls_load(index_block + 8 * i, 8);

		if (key >= above) {
			return false;
		}
		above = key;
	}
	return above == group->first;
}

static bool
leaf_is_sound(const struct mls_table_block *block, const uint8_t *leaf)
{
	const size_t size = block->table->record_size;
	uint64_t least = block->first;
	bool sound = true;

	for (const uint8_t *record = leaf; record < leaf + block->records * size; record += size) {
		uint64_t key = mls_record_key(record);

		sound &= key >= least;
		least = mls_record_end(record);
		sound &= least > key;
	}
	return sound && least <= block->end;
}

static void
add_poison(struct mls_source *source, uint32_t at, uint64_t first, uint64_t end)
{
	mls_record_make(source->leaf + (size_t)at * source->record_size, source->record_size, first,
			MLS_POISON | MLS_SETTLED | (source->for_compaction ? 0 : MLS_UNREAD), end);
}

/*
 * Shows the next keys that a look-up would seek in the unreadable leaf. It finds the others on the
 * levels below, so poison must not hide those.
 */
static void
show_sifted_poison(struct mls_source *source)
{
	const uint64_t end = mls_min(mls_min(source->poison_end, source->sift_end),
				     source->floor + SIFTED_AT_ONCE);
	uint64_t key = source->floor;
	uint32_t count = 0;

	/* The leaf reaches from the addresses into the keys of snapshots. */
	if (key >= source->sift_end) {
		add_poison(source, count++, key, source->poison_end);
		key = source->poison_end;
	}
	for (; key < end && count < MLS_BLOCK_SIZE / source->record_size; key++) {
		if (!mls_table_filter_excludes(source->group.table, source->index_block, key)) {
			add_poison(source, count++, key, key + 1);
		}
	}
	source->floor = key;
	show_leaf(source, count);
}

static int
show_poison(struct mls_source *source, const struct mls_table_block *block, bool is_leaf)
{
	struct mls_table *table = block->table;

	if (source->for_compaction && !mls_dropped_has(source->dropped, block)) {
		source->unreadable = *block;
		return -EBADMSG;
	}
	source->damaged = table;
	if (source->repair) {
		table->rewrite = true;
	}
	if (is_leaf && table->summary.filtered && table->summary.poisoned == 0 &&
	    block->first < source->sift_end) {
		source->floor = mls_max(source->floor, block->first);
		source->poison_end = block->end;
		show_sifted_poison(source);
	} else {
		add_poison(source, 0, block->first, block->end);
		show_leaf(source, 1);
		source->floor = block->end;
	}
	return 0;
}

/* Turns to the group that covers `floor`. Returns 0, -EBADMSG or -EIO. */
static int
enter_group(struct mls_source *source)
{
	struct mls_table *table = source->slice->table;
	int rc;

	source->group = mls_table_index_block(table, mls_table_find_group(table, source->floor));
	rc = read_block(source, &source->group, 1, source->index_block);
	if (rc == 0 && !index_is_sound(&source->group, source->index_block)) {
		rc = -EBADMSG;
	}
	if (rc == 0) {
		source->next_leaf =
			mls_table_find_leaf(&source->group, source->index_block, source->floor);
	}
	return rc;
}

/* Shows the leaf that covers `floor`, and moves `floor` past what it shows. */
static int
fetch_leaf(struct mls_source *source)
{
	const struct mls_table_block *group = &source->group;
	struct mls_table_block block;
	uint32_t leaf;
	uint32_t last;
	int rc = 0;

	if (source->floor < source->poison_end) {
		mls_fiber_pause();
		show_sifted_poison(source);
		return 0;
	}
	if (group->table != source->slice->table || source->floor >= group->end) {
		rc = enter_group(source);
	}
	if (rc != 0) {
		return rc == -EBADMSG ? show_poison(source, group, false) : rc;
	}
	last = mls_table_find_leaf(group, source->index_block, source->ceiling - 1);
	leaf = source->next_leaf++;
	block = mls_table_leaf_block(group, source->index_block, leaf);
	rc = read_block(source, &block, mls_min(last - leaf + 1, MLS_READ_AHEAD), source->leaf);
	if (rc == -EBADMSG || (rc == 0 && !leaf_is_sound(&block, source->leaf))) {
		return show_poison(source, &block, true);
	}
	if (rc == 0) {
		show_leaf(source, block.records);
		source->floor = block.end;
	}
	return rc;
}

/* Drops what the current leaf has below `key`. False if that is all of it. */
static bool
skip_in_leaf(struct mls_source *source, uint64_t key)
{
	while (source->record < source->leaf_end && mls_record_end(source->record) <= key) {
		source->record += source->record_size;
	}
	if (source->record == source->leaf_end) {
		return false;
	}
	source->key = mls_max(mls_record_key(source->record), key);
	mls_record_set_head(source->record, source->key, source->record[0]);
	return true;
}

int
mls_source_refill(struct mls_source *source)
{
	mls_fiber_pause();
	if (source->run) {
		refill_from_run(source);
		return 0;
	}
	for (;;) {
		uint64_t wanted;
		int rc;

		while (source->slice < source->slices_end && source->slice->end <= source->floor) {
			source->slice++;
		}
		if (source->slice == source->slices_end ||
		    mls_max(source->floor, source->slice->first) >= source->ceiling) {
			show_leaf(source, 0);
			return 0;
		}
		wanted = source->floor = mls_max(source->floor, source->slice->first);
		rc = fetch_leaf(source);
		if (rc != 0 || skip_in_leaf(source, wanted)) {
			return rc;
		}
	}
}

int
mls_source_open_slices(struct mls_source *source, const struct mls_slice *slices, uint32_t count,
		       uint64_t first, uint64_t end)
{
	source->run = NULL;
	source->slice = slices;
	source->slices_end = slices + count;
	source->floor = first;
	source->ceiling = end;
	source->group.table = NULL;
	source->poison_end = 0;
	return mls_source_refill(source);
}

int
mls_source_skip(struct mls_source *source, uint64_t key)
{
	int rc = 0;

	while (rc == 0 && source->key < key && !skip_in_leaf(source, key)) {
		rc = mls_source_refill(source);
	}
	return rc;
}
