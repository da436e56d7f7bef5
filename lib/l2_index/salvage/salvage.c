/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/salvage/salvage.h"

#include "l2_index/internal.h"
#include "l2_index/salvage/level_scan.h"

struct memtable_scan {
	/* NULL if there is no frozen one. It counts for the keys from `first` on. */
	const struct mls_memtable *memtable;
	uint64_t first;
	struct mls_wal_loss loss;
	struct mls_run sorted;
	size_t position;
};

struct mls_index_salvage {
	struct mls_index *index;
	/* Both go from the newest to the oldest. */
	struct memtable_scan memtables[MLS_WALS];
	unsigned level_count;
	struct mls_level_scan levels[];
};

static int
scan_wal(struct mls_index *index, const struct mls_log *wal, const struct mls_wal_limits *limits,
	 struct mls_memtable **memtable, struct mls_wal_loss *loss)
{
	struct mls_reader *reader = mls_index_take_reader(index, &index->stream_readers);
	int rc = -ENOMEM;

	mls_memtable_put(*memtable);
	*memtable = mls_memtable_create(index->params.shape.memtable_entries);
	if (reader && *memtable) {
		rc = mls_wal_scan(reader, wal, limits, *memtable, loss);
	}
	mls_index_give_reader(&index->stream_readers, reader);
	return rc;
}

int
mls_index_scan_wals(struct mls_index *index, const struct mls_wal_limits *limits,
		    struct mls_wal_loss *losses)
{
	const struct mls_store *store = index->params.store;
	struct mls_log *older = mls_store_next(store, MLS_BUCKET_WAL, 0);
	struct mls_log *newer = older ? mls_store_next(store, MLS_BUCKET_WAL, older->id) : NULL;
	int rc;

	if (!older || older->meta_len != MLS_WAL_META_SIZE ||
	    (newer && mls_store_next(store, MLS_BUCKET_WAL, newer->id))) {
		return -EBADMSG;
	}
	index->wal = newer ? newer : older;
	index->frozen_wal = newer ? older : NULL;
	rc = scan_wal(index, index->wal, limits, &index->active, &losses[0]);
	if (rc == 0 && newer) {
		rc = scan_wal(index, older, limits, &index->frozen, &losses[1]);
	}
	mls_index_publish(index);
	return rc;
}

static int
sort_memtable(struct memtable_scan *scan)
{
	const struct mls_memtable *memtable = scan->memtable;

	if (!memtable || memtable->count == 0) {
		return 0;
	}
	return mls_run_sort(&scan->sorted, &(struct mls_selection){.entries = memtable->entries,
								   .count = memtable->count,
								   .end = MLS_KEY_LIMIT});
}

int
mls_index_salvage_create(struct mls_index *index, const struct mls_wal_loss *losses,
			 struct mls_index_salvage **made)
{
	const struct mls_version *version = index->trees[MLS_FAMILY_MAIN].version;
	struct mls_index_salvage *salvage =
		calloc(1, sizeof(*salvage) + version->level_count * sizeof(*salvage->levels));
	int rc = 0;

	*made = salvage;
	if (!salvage) {
		return -ENOMEM;
	}
	salvage->index = index;
	salvage->memtables[0] =
		(struct memtable_scan){.memtable = index->active, .loss = losses[0]};
	salvage->memtables[1] = (struct memtable_scan){.memtable = index->frozen,
						       .first = mls_index_frozen_first(index),
						       .loss = losses[1]};
	for (unsigned i = 0; i < MLS_WALS && rc == 0; i++) {
		rc = sort_memtable(&salvage->memtables[i]);
	}
	for (unsigned i = version->level_count; i-- > 0 && rc == 0;) {
		struct mls_level_scan *scan = &salvage->levels[salvage->level_count++];

		scan->level = &version->levels[i];
		scan->reader = mls_index_take_reader(index, &index->stream_readers);
		rc = scan->reader ? 0 : -ENOMEM;
	}
	return rc;
}

void
mls_index_salvage_destroy(struct mls_index_salvage *salvage)
{
	if (!salvage) {
		return;
	}
	for (unsigned i = 0; i < MLS_WALS; i++) {
		mls_run_free(&salvage->memtables[i].sorted);
	}
	for (unsigned i = 0; i < salvage->level_count; i++) {
		mls_index_give_reader(&salvage->index->stream_readers, salvage->levels[i].reader);
	}
	free(salvage);
}

/* Here a record can come with `unknown`, if a gap follows it in the WAL. */
static struct mls_answer
ask_memtable(struct memtable_scan *scan, uint64_t key)
{
	struct mls_probe probe = mls_memtable_probe(key);
	struct mls_answer answer = {.end = MLS_KEY_LIMIT};
	uint32_t number;

	if (!scan->memtable || key < scan->first) {
		return (struct mls_answer){.end = scan->memtable ? scan->first : MLS_KEY_LIMIT};
	}
	number = mls_memtable_seek(scan->memtable, key, &probe);
	answer.unknown = scan->loss.records > 0 && number <= scan->loss.entries_before;
	if (number > 0) {
		answer.record = scan->memtable->entries[number - 1].record.bytes;
		answer.end = key + 1;
		return answer;
	}
	for (; scan->position < scan->sorted.count; scan->position++) {
		if (mls_run_key(&scan->sorted, scan->position) > key) {
			answer.end = mls_run_key(&scan->sorted, scan->position);
			break;
		}
	}
	return answer;
}

int
mls_index_salvage_find(struct mls_index_salvage *salvage, uint64_t key,
		       struct mls_survivor *survivor)
{
	struct mls_answer answer = {0};

	*survivor = (struct mls_survivor){.end = MLS_KEY_LIMIT};
	for (unsigned i = 0; i < MLS_WALS && !answer.record; i++) {
		answer = ask_memtable(&salvage->memtables[i], key);
		survivor->wal_gap |= answer.unknown;
		survivor->end = mls_min(survivor->end, answer.end);
	}
	for (unsigned i = 0; i < salvage->level_count && !answer.record; i++) {
		int rc = mls_level_scan_ask(&salvage->levels[i], key, &answer);

		if (rc != 0) {
			return rc;
		}
		survivor->table_gap |= answer.unknown;
		survivor->end = mls_min(survivor->end, answer.end);
	}
	if (answer.record) {
		memcpy(survivor->record.bytes, answer.record, MLS_RECORD_SIZE);
	} else {
		mls_record_set_head(survivor->record.bytes, key, MLS_HOLE);
	}
	mls_fiber_pause();
	return 0;
}

bool
mls_index_salvage_met_damage(const struct mls_index_salvage *salvage)
{
	bool damaged = false;

	for (unsigned i = 0; i < salvage->level_count; i++) {
		damaged |= salvage->levels[i].damaged;
	}
	return damaged;
}

uint64_t
mls_index_salvage_lost_records(const struct mls_index_salvage *salvage)
{
	uint64_t records = salvage->memtables[0].loss.records + salvage->memtables[1].loss.records;

	for (unsigned i = 0; i < salvage->level_count; i++) {
		records += salvage->levels[i].lost_records;
	}
	return records;
}
