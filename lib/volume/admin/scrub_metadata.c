/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/scrub_metadata.h"

/* Stands for the header and the journal. No log has this id. */
#define ROOTS 0u

/* What is checked in one go: the roots, or a few blocks of a log. */
struct place {
	uint64_t log_id;
	uint64_t first;
};

/* The places that were found bad, and not yet found sound. */
struct findings {
	struct place *places;
	size_t count;
};

static int
count_bad_roots(void *arg)
{
	struct mls_volume_state *state = arg;

	return mls_state_check_headers(state, false) + (int)mls_journal_verify(state->journal);
}

/*
 * Returns how many blocks of a place are bad, or an errno; and where the log goes on. No reference
 * to the log is kept, since that would pin its chunks while the scrub waits.
 */
static int
count_bad(struct mls_scrub_run *run, struct mls_reader *reader, struct place place, uint64_t *next)
{
	struct mls_log *log = mls_store_log(run->state->store, place.log_id);
	int bad;

	if (place.log_id != ROOTS) {
		*next = log ? place.first : UINT64_MAX;
		return log ? (int)mls_blocks_verify_log(run->state->blocks, reader, log, next) : 0;
	}
	mls_mutex_lock(&run->admin->lock);
	bad = mls_blocks_between_commits(run->state->blocks, count_bad_roots, run->state);
	mls_mutex_unlock(&run->admin->lock);
	return bad;
}

/* The same, with a reader that has nothing from before. -EAGAIN if the base is at fault. */
static int
count_bad_again(struct mls_scrub_run *run, struct place place)
{
	struct mls_reader *reader = mls_reader_create(run->state->disk, NULL, MLS_READ_AHEAD);
	uint64_t next;
	int bad = reader ? count_bad(run, reader, place, &next) : -ENOMEM;
	int rc = bad > 0 ? mls_probe_base(run->state) : 0;

	mls_reader_destroy(reader);
	return rc != 0 ? rc : bad;
}

/* For a place that has just failed. It counts if it fails again, after a probe that passes. */
static int
note_if_bad(struct mls_scrub_run *run, struct findings *findings, struct place place)
{
	struct place *places;
	int bad = mls_probe_base(run->state);

	do {
		bad = bad == -EAGAIN ? mls_scrub_await_base(run) : bad;
		bad = bad != 0 ? bad : count_bad_again(run, place);
	} while (bad == -EAGAIN);
	if (bad <= 0) {
		return bad;
	}
	run->scrub->bad_metadata += bad;
	mls_blocks_warn(run->state->blocks, "the scrub found a damaged block in %s",
			place.log_id == ROOTS ? "a copy of the header or the journal"
					      : "the index");
	places = reallocarray(findings->places, findings->count + 1, sizeof(*places));
	if (!places) {
		return -ENOMEM;
	}
	places[findings->count++] = place;
	findings->places = places;
	return 0;
}

static int
scrub_roots(struct mls_scrub_run *run, struct findings *findings)
{
	const struct place roots = {ROOTS};
	int rc = count_bad(run, NULL, roots, NULL) > 0 ? note_if_bad(run, findings, roots) : 0;

	if (rc == 0 && findings->count > 0 && mls_blocks_writable(run->state->blocks)) {
		rc = mls_scrub_mend_headers(run);
		rc = rc != 0 ? rc : mls_blocks_commit_snapshot(run->state->blocks);
	}
	return rc != 0 ? rc : mls_scrub_pace(run, 2);
}

/*
 * Parity mends most. Past that, memory has what the WAL and the log of keys hold, and compaction
 * drops a block of a table that no key needs. Whether any of it worked, the check afterwards shows.
 */
static void
mend_log(struct mls_scrub_run *run, uint64_t id)
{
	struct mls_blocks *blocks = run->state->blocks;
	struct mls_work work = {.kind = MLS_WORK_DUE, .wait = true};
	struct mls_log *log;

	if (mls_blocks_repair_log(blocks, id) == 0) {
		return;
	}
	mls_mutex_lock(&run->admin->lock);
	log = mls_store_log(run->state->store, id);
	if (log && log->bucket == MLS_BUCKET_KEYS) {
		mls_blocks_rewrite_keys(blocks);
	} else if (log && log->bucket == MLS_BUCKET_LINEAGE) {
		mls_lineage_rewrite(&run->state->lineage, log);
	} else if (log) {
		work.kind = log->bucket == MLS_BUCKET_WAL ? MLS_WORK_CHECKPOINT
							  : MLS_WORK_REWRITE_TABLE;
		work.log = log;
	}
	mls_mutex_unlock(&run->admin->lock);
	mls_blocks_request(blocks, work);
	mls_blocks_commit_soon(blocks);
}

static int
scrub_log(struct mls_scrub_run *run, struct findings *findings, struct mls_reader *reader,
	  uint64_t id)
{
	const uint64_t end = mls_log_blocks(mls_store_log(run->state->store, id));
	const size_t found = findings->count;
	int rc = 0;

	for (uint64_t at = 0; rc == 0 && at < end;) {
		const struct place place = {id, at};

		rc = count_bad(run, reader, place, &at) > 0 ? note_if_bad(run, findings, place) : 0;
		rc = rc != 0 ? rc : mls_scrub_pace(run, at == UINT64_MAX ? 0 : at - place.first);
	}
	if (rc == 0 && findings->count > found && mls_blocks_writable(run->state->blocks)) {
		mend_log(run, id);
	}
	return rc;
}

static int
scrub_logs(struct mls_scrub_run *run, struct findings *findings)
{
	const struct mls_store *store = run->state->store;
	const uint64_t end = store->next_id;
	struct mls_reader *reader = mls_reader_create(run->state->disk, NULL, MLS_READ_AHEAD);
	int rc = reader ? 0 : -ENOMEM;

	for (uint64_t id = mls_store_next_id(store, 0); id < end && rc == 0;
	     id = mls_store_next_id(store, id)) {
		rc = scrub_log(run, findings, reader, id);
	}
	mls_reader_destroy(reader);
	return rc;
}

static int
try_findings(struct mls_scrub_run *run, void *arg)
{
	struct findings *findings = arg;
	uint64_t total = 0;

	for (size_t i = findings->count; i-- > 0;) {
		int bad = mls_scrub_pace(run, 0);

		bad = bad != 0 ? bad : count_bad_again(run, findings->places[i]);
		if (bad < 0) {
			return bad;
		}
		if (bad == 0) {
			findings->places[i] = findings->places[--findings->count];
		}
		total += bad;
	}
	run->scrub->unrepaired = total;
	return total > 0;
}

int
mls_scrub_metadata(struct mls_scrub_run *run)
{
	struct findings findings = {0};
	int rc = run->admin->check_members ? run->admin->check_members(run->admin->members) : 0;

	rc = rc != 0 ? rc : scrub_roots(run, &findings);
	rc = rc != 0 ? rc : scrub_logs(run, &findings);
	if (rc == 0 && findings.count > 0) {
		rc = mls_scrub_confirm(run, try_findings, &findings);
	}
	/* With nothing mended, what reads now was never bad. */
	if (rc == 0 && run->state->params->read_only) {
		run->scrub->bad_metadata = run->scrub->unrepaired;
	}
	free(findings.places);
	return rc;
}
