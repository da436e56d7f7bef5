/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/lineage.h"

#define ENTRY_SIZE (MLS_EPOCH_SIZE + 8u)
#define META_SIZE 8u

void
mls_mark_encode(const struct mls_mark *mark, uint8_t *bytes)
{
	memcpy(bytes, mark->uuid, MLS_UUID_SIZE);
	memcpy(bytes + 16, mark->commit.epoch, MLS_EPOCH_SIZE);
	mls_store(bytes + 32, 8, mark->commit.sync_id);
	mls_store(bytes + 40, 4, mark->age);
}

struct mls_mark
mls_mark_decode(const uint8_t *bytes)
{
	struct mls_mark mark = {.commit.sync_id = mls_load(bytes + 32, 8),
				.age = mls_load(bytes + 40, 4)};

	memcpy(mark.uuid, bytes, MLS_UUID_SIZE);
	memcpy(mark.commit.epoch, bytes + 16, MLS_EPOCH_SIZE);
	return mark;
}

uint64_t
mls_lineage_log_bytes(uint32_t epochs)
{
	return mls_div_up(epochs, 4) * ENTRY_SIZE;
}

static uint64_t
first_sync_id_of(const struct mls_log *log)
{
	return log->meta_len == META_SIZE ? mls_load(log->meta, META_SIZE) : 0;
}

/* The log that starts latest below a sync id, or NULL. */
static struct mls_log *
log_before(const struct mls_store *store, uint64_t sync_id)
{
	struct mls_log *best = NULL;

	for (struct mls_log *log = mls_store_next(store, MLS_BUCKET_LINEAGE, 0); log;
	     log = mls_store_next(store, MLS_BUCKET_LINEAGE, log->id)) {
		if (first_sync_id_of(log) < sync_id &&
		    (!best || first_sync_id_of(log) > first_sync_id_of(best))) {
			best = log;
		}
	}
	return best;
}

/* Makes a log of the given entries, which takes the place of `old`, if any. */
static int
write_log(struct mls_blocks *blocks, struct mls_log *old, uint64_t room, const uint8_t *entries,
	  size_t len)
{
	struct mls_log *log;
	int rc = mls_index_await_log(&blocks->index, MLS_BUCKET_LINEAGE, 2, room, META_SIZE, &log);

	if (rc != 0) {
		return rc;
	}
	memcpy(log->meta, entries + MLS_EPOCH_SIZE, META_SIZE);
	rc = mls_append_once(blocks->disk, MLS_CAUSE_WAL, log, entries, len);
	if (rc == 0) {
		rc = mls_store_replace(blocks->store, old, log);
	}
	mls_log_put(log);
	return rc;
}

static void
drop_oldest(struct mls_store *store, uint32_t epochs)
{
	struct mls_log *log = log_before(store, UINT64_MAX);
	uint64_t kept = 0;

	while (log) {
		struct mls_log *older = log_before(store, first_sync_id_of(log));

		if (kept > epochs) {
			mls_store_replace(store, log, NULL);
		} else {
			kept += log->length / ENTRY_SIZE;
		}
		log = older;
	}
}

int
mls_lineage_add(struct mls_blocks *blocks, uint32_t epochs, const uint8_t *epoch,
		uint64_t first_sync_id)
{
	struct mls_log *log = log_before(blocks->store, UINT64_MAX);
	uint64_t room = mls_lineage_log_bytes(epochs);
	uint8_t entry[ENTRY_SIZE];
	int rc;

	memcpy(entry, epoch, MLS_EPOCH_SIZE);
	mls_store(entry + MLS_EPOCH_SIZE, 8, first_sync_id);
	if (log && log->length < room &&
	    (log->length + ENTRY_SIZE) / MLS_BLOCK_SIZE <= log->capacity) {
		rc = mls_append_once(blocks->disk, MLS_CAUSE_WAL, log, entry, ENTRY_SIZE);
		mls_store_appended(log);
	} else {
		rc = write_log(blocks, NULL, room, entry, ENTRY_SIZE);
	}
	drop_oldest(blocks->store, epochs);
	return rc;
}

/* Reads a log from `offset` on, into memory for the caller to free, also after a failure. */
static int
read_entries(struct mls_blocks *blocks, struct mls_log *log, uint64_t offset, uint8_t **entries)
{
	struct mls_reader *reader;
	int rc;

	*entries = NULL;
	if (!log || log->length == 0 || log->length % ENTRY_SIZE != 0 ||
	    log->length > mls_lineage_log_bytes(MLS_MAX_LINEAGE_EPOCHS)) {
		return -EBADMSG;
	}
	reader = mls_reader_create(blocks->disk, NULL, MLS_READ_AHEAD);
	*entries = malloc(log->length - offset);
	rc = reader && *entries ? mls_read(reader, log, offset, log->length - offset, *entries)
				: -ENOMEM;
	mls_reader_destroy(reader);
	return rc;
}

int
mls_lineage_latest(struct mls_blocks *blocks, uint64_t *first_sync_id)
{
	struct mls_log *log = log_before(blocks->store, UINT64_MAX);
	uint8_t *entry;
	int rc = read_entries(blocks, log, log ? log->length - ENTRY_SIZE : 0, &entry);

	if (rc == 0) {
		*first_sync_id = mls_load(entry + MLS_EPOCH_SIZE, 8);
	}
	free(entry);
	return rc;
}

/* Finds the epoch that made this volume's commit `sync_id`. Returns 0, -ENOENT or another errno. */
static int
epoch_at(struct mls_blocks *blocks, uint64_t sync_id, uint8_t *epoch)
{
	struct mls_log *log = log_before(blocks->store, sync_id + 1);
	uint8_t *entries = NULL;
	int rc = log ? read_entries(blocks, log, 0, &entries) : -ENOENT;

	for (uint64_t at = 0; rc == 0 && at < log->length; at += ENTRY_SIZE) {
		if (mls_load(entries + at + MLS_EPOCH_SIZE, 8) <= sync_id) {
			memcpy(epoch, entries + at, MLS_EPOCH_SIZE);
		}
	}
	free(entries);
	return rc;
}

int
mls_lineage_judge(struct mls_blocks *blocks, uint64_t sync_id, const struct mls_mark *mark)
{
	const struct mls_commit_id *commit = &mark->commit;
	uint8_t epoch[MLS_EPOCH_SIZE] = {0};
	int rc;

	/* The volume ends before the mark's epoch began, so nothing shows that it forked. */
	if (commit->sync_id > sync_id && commit->sync_id - sync_id > mark->age) {
		return MLS_ROLLBACK;
	}
	rc = epoch_at(blocks, mls_min(commit->sync_id, sync_id), epoch);
	if (rc != 0) {
		return rc == -ENOENT ? MLS_EXPIRED : rc;
	}
	if (memcmp(epoch, commit->epoch, MLS_EPOCH_SIZE) != 0) {
		return MLS_FORK;
	}
	return commit->sync_id <= sync_id ? MLS_DESCENDS : MLS_ROLLBACK;
}

int
mls_lineage_rewrite(struct mls_blocks *blocks, struct mls_log *log)
{
	uint8_t *entries;
	int rc = read_entries(blocks, log, 0, &entries);

	if (rc == 0) {
		rc = write_log(blocks, log, mls_max(log->length, mls_bytes(log->capacity)), entries,
			       log->length);
	}
	free(entries);
	return rc;
}
