/* SPDX-License-Identifier: BSD-3-Clause */

/* The scrub: every copy of every live block is read from the base and checked, metadata first. */

#include "base/pace.h"
#include "l3_block/commit/commit.h"
#include "l3_block/clean/mover.h"
#include "l3_block/services.h"
#include "l3_block/clean/walk.h"
#include "volume/volume.h"

struct run {
	struct mls_volume *volume;
	struct mls_pace pace;
	struct mls_reader *reader;
	struct mls_mover *mover;
	struct mls_walk *walk;
	struct mls_candidate *candidates;
};

/* Counts checked blocks, keeps to the rate, and returns -ECANCELED if the scrub is to end. */
static int
pace(struct run *run, uint64_t checked)
{
	struct mls_scrub *scrub = &run->volume->scrub;

	scrub->checked_blocks += checked;
	mls_pace_add(&run->pace, scrub->rate_mib, checked);
	mls_fiber_pause();
	while (!scrub->stop && !run->volume->blocks.winding_down) {
		if (scrub->rate_mib == 0 || !mls_pace_wait(&run->pace, &scrub->changed)) {
			return 0;
		}
	}
	return -ECANCELED;
}

static void
note_bad(struct mls_volume *volume, uint64_t count, const char *where)
{
	volume->scrub.bad_metadata += count;
	if (count > 0) {
		mls_blocks_warn(&volume->blocks, "the scrub found a damaged block in %s", where);
	}
}

static int
scrub_roots(struct run *run)
{
	struct mls_volume *volume = run->volume;
	struct mls_blocks *blocks = &volume->blocks;
	uint64_t bad_journal;
	int bad_headers;

	mls_mutex_lock(&volume->admin);
	mls_mutex_lock(&blocks->commit.lock);
	bad_headers = mls_volume_check_headers(volume, mls_blocks_writable(blocks));
	bad_journal = mls_journal_verify(volume->journal);
	mls_mutex_unlock(&blocks->commit.lock);
	mls_mutex_unlock(&volume->admin);
	if (bad_headers < 0) {
		return mls_blocks_fail(blocks, bad_headers, "mending the header");
	}
	note_bad(volume, bad_headers, "a copy of the header");
	note_bad(volume, bad_journal, "the journal");
	if (bad_journal > 0 && mls_blocks_writable(blocks)) {
		mls_commit_snapshot(blocks);
	}
	return pace(run, 2);
}

static void
mend_log(struct mls_volume *volume, uint64_t id)
{
	struct mls_blocks *blocks = &volume->blocks;
	struct mls_log *log;

	mls_mutex_lock(&volume->admin);
	log = mls_store_log(&volume->store, id);
	if (log && log->bucket == MLS_BUCKET_KEYS) {
		mls_blocks_rewrite_keys(blocks);
	} else if (log && log->bucket == MLS_BUCKET_LINEAGE) {
		mls_lineage_rewrite(blocks, log);
	} else if (log && log->bucket == MLS_BUCKET_WAL) {
		blocks->maintenance.goal.checkpoint = true;
	} else if (log) {
		mls_index_want_rewrite(&blocks->index, log);
	}
	mls_mutex_unlock(&volume->admin);
	mls_maintenance_await(blocks);
	mls_commit_hurry(blocks);
}

/* Checks the next blocks of a log. One that may grow is held still, with its blocks written. */
static unsigned
verify_blocks(struct run *run, struct mls_log *log, uint64_t *at)
{
	struct mls_blocks *blocks = &run->volume->blocks;
	const bool grows = log->bucket < MLS_BUCKET_TABLES;
	unsigned bad = 0;

	mls_log_get(log);
	if (grows) {
		mls_mutex_lock(&blocks->lock);
		if (mls_index_sync(&blocks->index) != 0) {
			mls_blocks_fail(blocks, -EIO, "writing the WAL");
		}
	}
	for (unsigned i = 0; i < MLS_READ_AHEAD && *at < mls_log_blocks(log); i++) {
		bad += mls_reader_verify(run->reader, log, (*at)++);
	}
	if (grows) {
		mls_mutex_unlock(&blocks->lock);
	}
	mls_log_put(log);
	return bad;
}

/* No reference is kept across a wait for the rate, since it would pin the log's chunks. */
static int
scrub_log(struct run *run, uint64_t id)
{
	struct mls_volume *volume = run->volume;
	struct mls_log *log = mls_store_log(&volume->store, id);
	const uint64_t end = mls_log_blocks(log);
	unsigned bad = 0;
	int rc = 0;

	for (uint64_t at = 0; rc == 0 && at < end && (log = mls_store_log(&volume->store, id));) {
		uint64_t from = at;

		bad += verify_blocks(run, log, &at);
		rc = pace(run, at - from);
	}
	note_bad(volume, bad, "the index");
	if (rc == 0 && bad > 0 && mls_blocks_writable(&volume->blocks)) {
		mend_log(volume, id);
	}
	return rc;
}

static int
scrub_logs(struct run *run)
{
	const struct mls_store *store = &run->volume->store;
	const uint64_t end = store->next_id;
	int rc = 0;

	for (uint64_t id = mls_store_next_id(store, 0); id < end && rc == 0;
	     id = mls_store_next_id(store, id)) {
		rc = scrub_log(run, id);
	}
	return rc;
}

static int
scrub_stretch(struct run *run)
{
	struct mls_blocks *blocks = &run->volume->blocks;
	uint64_t first = run->walk->position;
	size_t count = 0;
	int rc = mls_walk_next(run->walk, blocks);

	if (rc != 0) {
		return rc;
	}
	mls_damage_heal(&blocks->damage, first, run->walk->position);
	for (size_t i = 0; i < run->walk->count; i++) {
		const struct mls_record *record = &run->walk->records[i];

		if (mls_record_is_put(record)) {
			run->candidates[count++].lba = mls_record_lba(record);
		} else {
			mls_damage_add(&blocks->damage, mls_record_key(record->bytes),
				       mls_record_end(record->bytes));
		}
	}
	for (size_t at = 0; at < count && rc == 0;) {
		uint32_t checked = 0;
		int taken = mls_mover_run(run->mover, run->candidates + at, count - at, &checked);

		if (taken < 0) {
			return taken;
		}
		at += taken;
		run->volume->scrub.position = run->candidates[at - 1].lba.block;
		rc = pace(run, checked);
	}
	run->volume->scrub.position = rc == 0 ? run->walk->position : run->volume->scrub.position;
	return rc != 0 ? rc : pace(run, 0);
}

static int
scrub_once(struct mls_volume *volume)
{
	struct run run = {
		.volume = volume,
		.reader = mls_reader_create(&volume->disk, NULL, MLS_READ_AHEAD),
		.mover = mls_mover_create(&volume->blocks, MLS_MOVE_CHECK),
		.walk = mls_walk_create(0),
		.candidates = calloc(MLS_WALK_RECORDS, sizeof(*run.candidates)),
	};
	int rc =
		run.reader && run.mover && run.walk && run.candidates ? scrub_roots(&run) : -ENOMEM;

	if (rc == 0) {
		rc = scrub_logs(&run);
	}
	while (rc == 0 && run.walk->position < volume->blocks.size) {
		rc = scrub_stretch(&run);
	}
	mls_reader_destroy(run.reader);
	mls_mover_destroy(run.mover);
	free(run.walk);
	free(run.candidates);
	return rc;
}

static void
reset_progress(struct mls_scrub *scrub)
{
	scrub->stop = scrub->restart = false;
	scrub->position = scrub->checked_blocks = scrub->bad_metadata = 0;
}

static void
scrub_main(void *arg)
{
	struct mls_volume *volume = arg;
	struct mls_scrub *scrub = &volume->scrub;

	for (;;) {
		int rc = scrub_once(volume);

		scrub->completed += rc == 0;
		if (rc != 0 && rc != -ECANCELED) {
			mls_blocks_warn(&volume->blocks, "the scrub ended early: %s",
					strerror(-rc));
		}
		if (!scrub->restart) {
			break;
		}
		reset_progress(scrub);
	}
	scrub->running = false;
}

void
mls_volume_scrub_start(struct mls_volume *volume, uint32_t rate_mib)
{
	struct mls_scrub *scrub = &volume->scrub;

	scrub->rate_mib = rate_mib;
	if (scrub->running) {
		scrub->restart = scrub->stop;
		mls_event_signal(&scrub->changed);
		return;
	}
	reset_progress(scrub);
	scrub->running =
		mls_fiber_group_spawn(&volume->blocks.background, volume->params.writer.thread,
				      scrub_main, volume) == 0;
	if (!scrub->running) {
		mls_blocks_warn(&volume->blocks, "there is too little memory to start a scrub");
	}
}

void
mls_volume_scrub_stop(struct mls_volume *volume)
{
	volume->scrub.stop = true;
	volume->scrub.restart = false;
	mls_event_signal(&volume->scrub.changed);
}
