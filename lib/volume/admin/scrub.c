/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/scrub.h"

#include "base/pace.h"

struct run {
	struct mls_admin *admin;
	struct mls_pace pace;
	struct mls_reader *reader;
	struct mls_sweep *sweep;
	uint64_t bad_journal;
};

/* Counts checked blocks, keeps to the rate, and returns -ECANCELED if the scrub is to end. */
static int
pace(struct run *run, uint64_t checked)
{
	struct mls_scrub *scrub = &run->admin->scrub;

	scrub->checked_blocks += checked;
	mls_pace_add(&run->pace, scrub->rate_mib, checked);
	mls_fiber_pause();
	while (!scrub->stop && !mls_blocks_is_closing(run->admin->state->blocks)) {
		if (scrub->rate_mib == 0 || !mls_pace_wait(&run->pace, &scrub->changed)) {
			return 0;
		}
	}
	return -ECANCELED;
}

static void
note_bad(struct mls_admin *admin, uint64_t count, const char *where)
{
	admin->scrub.bad_metadata += count;
	if (count > 0) {
		mls_blocks_warn(admin->state->blocks, "the scrub found a damaged block in %s",
				where);
	}
}

/* Returns how many copies of the header are bad, or an errno. */
static int
verify_roots(void *arg)
{
	struct run *run = arg;
	struct mls_volume_state *state = run->admin->state;
	int bad_headers = mls_state_check_headers(state, mls_blocks_writable(state->blocks));

	run->bad_journal = mls_journal_verify(state->journal);
	return bad_headers;
}

static int
scrub_roots(struct run *run)
{
	struct mls_admin *admin = run->admin;
	struct mls_blocks *blocks = admin->state->blocks;
	int bad_headers;

	mls_mutex_lock(&admin->lock);
	bad_headers = mls_blocks_between_commits(blocks, verify_roots, run);
	mls_mutex_unlock(&admin->lock);
	if (bad_headers < 0) {
		return mls_blocks_fail(blocks, bad_headers, "mending the header");
	}
	note_bad(admin, bad_headers, "a copy of the header");
	note_bad(admin, run->bad_journal, "the journal");
	if (run->bad_journal > 0 && mls_blocks_writable(blocks)) {
		mls_blocks_commit_snapshot(blocks);
	}
	return pace(run, 2);
}

static void
mend_log(struct mls_admin *admin, uint64_t id)
{
	struct mls_blocks *blocks = admin->state->blocks;
	struct mls_work work = {.kind = MLS_WORK_DUE, .wait = true};
	struct mls_log *log;

	if (mls_blocks_repair_log(blocks, id) != -EBADMSG) {
		return;
	}
	mls_mutex_lock(&admin->lock);
	log = mls_store_log(admin->state->store, id);
	if (log && log->bucket == MLS_BUCKET_KEYS) {
		mls_blocks_rewrite_keys(blocks);
	} else if (log && log->bucket == MLS_BUCKET_LINEAGE) {
		mls_lineage_rewrite(&admin->state->lineage, log);
	} else if (log) {
		work.kind = log->bucket == MLS_BUCKET_WAL ? MLS_WORK_CHECKPOINT
							  : MLS_WORK_REWRITE_TABLE;
		work.log = log;
	}
	mls_mutex_unlock(&admin->lock);
	mls_blocks_request(blocks, work);
	mls_blocks_commit_soon(blocks);
}

/* No reference is kept across a wait for the rate, since it would pin the log's chunks. */
static int
scrub_log(struct run *run, uint64_t id)
{
	struct mls_admin *admin = run->admin;
	struct mls_log *log = mls_store_log(admin->state->store, id);
	const uint64_t end = mls_log_blocks(log);
	unsigned bad = 0;
	int rc = 0;

	for (uint64_t at = 0;
	     rc == 0 && at < end && (log = mls_store_log(admin->state->store, id));) {
		uint64_t from = at;

		bad += mls_blocks_verify_log(admin->state->blocks, run->reader, log, &at);
		rc = pace(run, at - from);
	}
	note_bad(admin, bad, "the index");
	if (rc == 0 && bad > 0 && mls_blocks_writable(admin->state->blocks)) {
		mend_log(admin, id);
	}
	return rc;
}

static int
scrub_logs(struct run *run)
{
	const struct mls_store *store = run->admin->state->store;
	const uint64_t end = store->next_id;
	int rc = 0;

	for (uint64_t id = mls_store_next_id(store, 0); id < end && rc == 0;
	     id = mls_store_next_id(store, id)) {
		rc = scrub_log(run, id);
	}
	return rc;
}

static int
scrub_data(struct run *run)
{
	uint32_t checked;
	int rc;

	while ((rc = mls_sweep_next(run->sweep, &checked)) > 0) {
		run->admin->scrub.position = mls_sweep_position(run->sweep);
		if (pace(run, checked) != 0) {
			return -ECANCELED;
		}
	}
	return rc;
}

static int
scrub_once(struct mls_admin *admin)
{
	struct run run = {
		.admin = admin,
		.reader = mls_reader_create(admin->state->disk, NULL, MLS_READ_AHEAD),
		.sweep = mls_blocks_sweep(admin->state->blocks, MLS_MOVE_CHECK),
	};
	int rc = run.reader && run.sweep ? scrub_roots(&run) : -ENOMEM;

	rc = rc != 0 ? rc : scrub_logs(&run);
	rc = rc != 0 ? rc : scrub_data(&run);
	mls_reader_destroy(run.reader);
	mls_sweep_destroy(run.sweep);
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
	struct mls_admin *admin = arg;
	struct mls_scrub *scrub = &admin->scrub;

	for (;;) {
		int rc = scrub_once(admin);

		scrub->completed += rc == 0;
		if (rc != 0 && rc != -ECANCELED) {
			mls_blocks_warn(admin->state->blocks, "the scrub ended early: %s",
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
mls_scrub_start(struct mls_admin *admin, uint32_t rate_mib)
{
	struct mls_scrub *scrub = &admin->scrub;

	scrub->rate_mib = rate_mib;
	if (scrub->running) {
		scrub->restart = scrub->stop;
		mls_event_signal(&scrub->changed);
		return;
	}
	reset_progress(scrub);
	scrub->running = mls_blocks_spawn(admin->state->blocks, scrub_main, admin) == 0;
	if (!scrub->running) {
		mls_blocks_warn(admin->state->blocks,
				"there is too little memory to start a scrub");
	}
}

void
mls_scrub_stop(struct mls_admin *admin)
{
	admin->scrub.stop = true;
	admin->scrub.restart = false;
	mls_event_signal(&admin->scrub.changed);
}
