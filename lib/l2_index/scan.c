/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/scan.h"

#include "l2_index/internal.h"

struct scanner {
	struct mls_index *index;
	struct mls_scan *scan;
	struct mls_merge merge;
	struct mls_version *version;
	struct mls_memtable *memtables[2];
	struct mls_selection selections[2];
	struct mls_run runs[2];
	uint8_t out[MLS_BLOCK_SIZE];
	struct mls_source sources[];
};

static void
pass_block_ref(struct mls_merge *merge, uint64_t block_ref)
{
	struct mls_scan *scan = MLS_CONTAINER(merge, struct scanner, merge)->scan;

	scan->unreported(scan, block_ref);
}

static void
hold_memtable(struct scanner *scanner, unsigned i, struct mls_memtable *memtable, uint64_t first)
{
	if (!memtable || scanner->scan->family != MLS_FAMILY_MAIN) {
		return;
	}
	mls_memtable_get_ref(memtable);
	scanner->memtables[i] = memtable;
	scanner->selections[i] = (struct mls_selection){
		.entries = memtable->entries,
		.count = memtable->count,
		.settled = memtable->settled,
		.first = mls_max(first, scanner->scan->first),
		.end = scanner->scan->end,
	};
	scanner->scan->work += memtable->count;
}

static struct mls_source *
add_source(struct scanner *scanner)
{
	struct mls_source *source = &scanner->sources[scanner->merge.source_count++];

	source->record_size = scanner->merge.record_size;
	source->cache = &scanner->index->cache;
	source->section = scanner->index->scan_section;
	source->dropped = scanner->scan->dropped;
	source->sift_end = mls_index_sift_end(scanner->index, scanner->scan->family);
	source->repair = scanner->scan->repair;
	source->key = MLS_NO_KEY;
	return source;
}

static int
open_sources(struct scanner *scanner)
{
	struct mls_index *index = scanner->index;
	const struct mls_scan *scan = scanner->scan;
	int rc = 0;

	for (unsigned i = 0; i < 2 && rc == 0; i++) {
		if (scanner->selections[i].count > 0) {
			rc = mls_run_sort(&scanner->runs[i], &scanner->selections[i]);
			mls_source_open_run(add_source(scanner), &scanner->runs[i], 0);
		}
	}
	for (unsigned i = scanner->version->level_count; i-- > 0 && rc == 0;) {
		const struct mls_level *level = &scanner->version->levels[i];
		uint32_t at = mls_level_find(level, scan->first);
		struct mls_source *source;

		if (at == level->count || level->slices[at].first >= scan->end) {
			continue;
		}
		source = add_source(scanner);
		source->reader = mls_index_take_reader(index, &index->stream_readers);
		rc = source->reader
			     ? mls_source_open_slices(source, level->slices + at, level->count - at,
						      scan->first, scan->end)
			     : -ENOMEM;
	}
	return rc;
}

static int
visit_all(struct scanner *scanner)
{
	struct mls_merge *merge = &scanner->merge;
	struct mls_scan *scan = scanner->scan;
	size_t size = merge->record_size;
	int rc = 0;

	while (rc == 0 && mls_merge_next_key(merge) < scan->end) {
		merge->out = scanner->out;
		merge->out_end = scanner->out + MLS_BLOCK_SIZE / size * size;
		rc = mls_merge_until(merge, scan->end);
		if (rc == 0 && merge->out > scanner->out) {
			rc = scan->visit(scan, scanner->out, (merge->out - scanner->out) / size);
		}
	}
	return rc;
}

static void
close_scanner(struct scanner *scanner)
{
	struct mls_index *index = scanner->index;
	struct mls_scan *scan = scanner->scan;

	for (unsigned i = 0; i < scanner->merge.source_count; i++) {
		const struct mls_source *source = &scanner->sources[i];

		scan->met_damage |= source->damaged != NULL;
		scan->work += source->fetched;
		mls_index_give_reader(&index->stream_readers, source->reader);
	}
	for (unsigned i = 0; i < 2; i++) {
		mls_run_free(&scanner->runs[i]);
		mls_memtable_put(scanner->memtables[i]);
	}
	mls_version_put(scanner->version, &index->cache);
	free(scanner);
}

int
mls_index_scan(struct mls_index *index, struct mls_scan *scan)
{
	struct mls_tree *tree = &index->trees[scan->family];
	size_t sources = 2 + (size_t)tree->version->level_count;
	struct scanner *scanner = calloc(1, sizeof(*scanner) + sources * sizeof(struct mls_source));
	int rc;

	if (!scanner) {
		return -ENOMEM;
	}
	scanner->index = index;
	scanner->scan = scan;
	scanner->merge = (struct mls_merge){
		.sources = scanner->sources,
		.record_size = tree->shape.record_size,
		.bottom = true,
		.report = scan->unreported ? pass_block_ref : NULL,
	};
	scanner->version = tree->version;
	scanner->version->refs++;
	hold_memtable(scanner, 0, index->active, 0);
	hold_memtable(scanner, 1, index->frozen, mls_index_frozen_first(index));

	rc = open_sources(scanner);
	if (rc == 0) {
		rc = visit_all(scanner);
	}
	close_scanner(scanner);
	return rc;
}
