/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting, ending and replaying WALs. */

#include "l2_index/internal.h"

int
mls_index_await_log(struct mls_index *index, uint32_t bucket, unsigned copies, uint64_t bytes,
		    uint32_t meta_len, struct mls_log **log)
{
	const struct mls_index_client *client = &index->params.client;

	for (unsigned tries = 0;; tries++) {
		int rc =
			mls_store_create(index->params.store, bucket, copies, bytes, meta_len, log);

		if (rc != -ENOSPC) {
			return rc;
		}
		rc = client->make_room(client->arg, tries);
		if (rc != 0) {
			return rc;
		}
	}
}

int
mls_index_create_log(struct mls_index *index, uint32_t bucket, uint64_t bytes, uint32_t meta_len,
		     struct mls_log **log)
{
	return mls_index_await_log(index, bucket, 1, bytes, meta_len, log);
}

/* The client's words become the run of their family, and its note the start of the WAL. */
static int
start_wal(struct mls_index *index, struct mls_log *wal, struct mls_memtable *memtable)
{
	const struct mls_index_client *client = &index->params.client;
	struct mls_encoder note = {0};
	int rc = mls_index_sync(index);

	if (rc == 0) {
		/* The first WAL has no checkpoint whose end would free its run. */
		mls_run_free(&index->trees[MLS_FAMILY_WORDS].run);
		rc = client->freeze(client->arg, &index->trees[MLS_FAMILY_WORDS].run, &note);
	}
	if (rc == 0) {
		rc = note.failed ? -ENOMEM : mls_store_replace(index->params.store, NULL, wal);
	}
	if (rc == 0) {
		if (memtable) {
			index->frozen = index->active;
			index->frozen_wal = index->wal;
			index->frozen_sorted = false;
			index->active = memtable;
			index->spare = NULL;
		}
		index->wal = wal;
		mls_index_publish(index);
		mls_appender_start(index->wal_appender, wal);
		rc = mls_wal_append(index->wal_appender, MLS_FRAME_NOTE, note.data, note.len, 0);
	}
	mls_encoder_free(&note);
	return rc;
}

static int
switch_wal(struct mls_index *index, struct mls_memtable *memtable)
{
	struct mls_log *wal;
	int rc = mls_index_create_log(index, MLS_BUCKET_WAL, mls_wal_bytes(&index->params.shape),
				      MLS_WAL_META_SIZE, &wal);

	if (rc != 0) {
		return rc;
	}
	mls_mutex_lock(index->params.lock);
	rc = mls_index_unlock(index, start_wal(index, wal, memtable));
	mls_log_put(wal);
	mls_grace_wait(&index->grace);
	return rc;
}

int
mls_index_format(struct mls_index *index)
{
	return switch_wal(index, NULL);
}

int
mls_checkpoint_begin(struct mls_index *index)
{
	uint32_t entries = index->params.shape.memtable_entries;

	assert(!index->frozen);
	if (index->spare && index->spare->capacity != entries) {
		mls_memtable_put(index->spare);
		index->spare = NULL;
	}
	if (!index->spare) {
		index->spare = mls_memtable_create(entries);
	}
	return index->spare ? switch_wal(index, index->spare) : -ENOMEM;
}

struct sorting {
	struct mls_selection selection;
	struct mls_run main;
	struct mls_run reverse;
};

static int
sort_runs(void *arg)
{
	struct sorting *sorting = arg;
	int rc = mls_run_sort(&sorting->main, &sorting->selection);

	/* After a crash some of this is in the reverse family already, which does no harm. */
	sorting->selection.first = 0;
	sorting->selection.reversed = true;
	return rc != 0 ? rc : mls_run_sort(&sorting->reverse, &sorting->selection);
}

int
mls_checkpoint_sort(struct mls_index *index)
{
	struct sorting sorting = {
		.selection.entries = index->frozen->entries,
		.selection.count = index->frozen->count,
		.selection.settled = index->frozen->settled,
		.selection.first = mls_index_frozen_first(index),
		.selection.end = MLS_KEY_LIMIT,
	};
	int rc = mls_fiber_call(index->params.compactor, sort_runs, &sorting);

	if (rc != 0) {
		mls_run_free(&sorting.main);
		return rc;
	}
	mls_index_ingest(index, MLS_FAMILY_MAIN, &sorting.main);
	mls_index_ingest(index, MLS_FAMILY_REVERSE, &sorting.reverse);
	index->frozen_sorted = true;
	return 0;
}

void
mls_index_ingest(struct mls_index *index, enum mls_family family, struct mls_run *run)
{
	struct mls_tree *tree = &index->trees[family];

	mls_run_free(&tree->run);
	tree->run = *run;
	tree->run_position = 0;
	*run = (struct mls_run){0};
}

int
mls_checkpoint_end(struct mls_index *index)
{
	struct mls_memtable *memtable = index->frozen;
	int rc;

	for (unsigned family = 0; family < MLS_FAMILIES; family++) {
		mls_index_ingest(index, family, &(struct mls_run){0});
	}
	mls_mutex_lock(index->params.lock);
	rc = mls_store_replace(index->params.store, index->frozen_wal, NULL);
	index->frozen_wal = NULL;
	index->frozen = NULL;
	mls_index_publish(index);
	mls_index_unlock(index, rc);

	mls_grace_wait(&index->grace);
	if (memtable->refs == 1) {
		mls_memtable_clear(memtable);
		index->spare = memtable;
	} else {
		mls_memtable_put(memtable);
	}
	index->checkpoints++;
	return rc;
}

static int
replay_wal(struct mls_index *index, struct mls_log *wal, const struct mls_replay *replay)
{
	struct mls_reader *reader;
	uint8_t *sums = NULL;
	int rc;

	if (!wal || wal->meta_len != MLS_WAL_META_SIZE) {
		return -EBADMSG;
	}
	index->wal = wal;
	reader = mls_index_take_reader(index, &index->stream_readers);
	if (!reader) {
		return -ENOMEM;
	}
	/* The newest WAL goes on growing. This spares mls_log_resume from reading it again. */
	if (wal->parity.present && !mls_store_next(index->params.store, MLS_BUCKET_WAL, wal->id)) {
		sums = mls_parity_new_sums();
	}
	mls_reader_sum_reads(reader, sums);
	rc = mls_wal_replay(reader, wal, index->active, index->params.shape.keys[MLS_FAMILY_MAIN],
			    replay);
	mls_reader_sum_reads(reader, NULL);
	if (rc == 0) {
		wal->parity.sums = sums;
	} else {
		free(sums);
	}
	mls_index_give_reader(&index->stream_readers, reader);
	index->puts += index->active->count;
	return rc;
}

/* Takes the checkpoint up again where it began. The words that it merges twice are the same. */
static int
freeze_replayed(struct mls_index *index)
{
	const struct mls_index_client *client = &index->params.client;
	struct mls_memtable *memtable = mls_memtable_create(index->params.shape.memtable_entries);

	if (!memtable) {
		return -ENOMEM;
	}
	index->frozen = index->active;
	index->frozen_wal = index->wal;
	index->active = memtable;
	mls_index_publish(index);
	return client->freeze(client->arg, &index->trees[MLS_FAMILY_WORDS].run, NULL);
}

int
mls_index_recover(struct mls_index *index, const struct mls_replay *replay)
{
	const struct mls_store *store = index->params.store;
	struct mls_log *older = mls_store_next(store, MLS_BUCKET_WAL, 0);
	struct mls_log *newer = older ? mls_store_next(store, MLS_BUCKET_WAL, older->id) : NULL;
	int rc = replay_wal(index, older, replay);

	if (rc == 0 && newer) {
		rc = freeze_replayed(index);
		if (rc == 0) {
			rc = replay_wal(index, newer, replay);
		}
	}
	if (rc == 0 && mls_store_next(store, MLS_BUCKET_WAL, index->wal->id)) {
		rc = -EBADMSG;
	}
	if (rc == 0) {
		mls_appender_start(index->wal_appender, index->wal);
	}
	return rc;
}
