/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/lineage.h"

#include "base/secret.h"

#define ENTRY_SIZE MLS_LINEAGE_ENTRY_SIZE
#define META_SIZE 8u

_Static_assert(MLS_EPOCH_SIZE == MLS_SEED_SIZE, "an id is as long as its seed");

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

static int
derive_id(uint8_t *id, const uint8_t *seed, const uint8_t *uuid)
{
	return mls_derive_id(id, seed, uuid, "epoch");
}

int
mls_epoch_draw(struct mls_epoch *epoch, const uint8_t *uuid)
{
	int rc = mls_random(epoch->seed, MLS_SEED_SIZE);

	return rc != 0 ? rc : derive_id(epoch->id, epoch->seed, uuid);
}

void
mls_epoch_forget(struct mls_epoch *epoch)
{
	mls_wipe(epoch->seed, MLS_SEED_SIZE);
	mls_log_put(epoch->log);
	epoch->log = NULL;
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

struct mls_log *
mls_lineage_latest_log(const struct mls_store *store)
{
	return log_before(store, UINT64_MAX);
}

static int
create_log(const struct mls_lineage *lineage, uint64_t room, struct mls_log **log)
{
	return mls_blocks_create_log(lineage->blocks, MLS_BUCKET_LINEAGE, 2, room, META_SIZE, log);
}

/* Fills an empty log, which then takes the place of `old`, if any. */
static int
fill_log(const struct mls_lineage *lineage, struct mls_log *log, struct mls_log *old,
	 const uint8_t *entries, size_t len)
{
	int rc = mls_append_once(lineage->disk, MLS_CAUSE_WAL, log, entries, len);

	memcpy(log->meta, entries + MLS_SEED_SIZE, META_SIZE);
	return rc != 0 ? rc : mls_store_replace(lineage->store, old, log);
}

static void
drop_oldest(struct mls_store *store, uint32_t epochs)
{
	struct mls_log *log = mls_lineage_latest_log(store);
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
mls_lineage_prepare(const struct mls_lineage *lineage, uint32_t epochs, struct mls_epoch *epoch)
{
	const struct mls_log *log = mls_lineage_latest_log(lineage->store);
	uint64_t room = mls_lineage_log_bytes(epochs);

	if (log && log->length < room &&
	    (log->length + ENTRY_SIZE) / MLS_BLOCK_SIZE <= log->capacity) {
		return 0;
	}
	return create_log(lineage, room, &epoch->log);
}

int
mls_lineage_add(const struct mls_lineage *lineage, uint32_t epochs, const struct mls_epoch *epoch,
		uint64_t first_sync_id)
{
	struct mls_log *log = mls_lineage_latest_log(lineage->store);
	uint8_t entry[ENTRY_SIZE];
	int rc;

	memcpy(entry, epoch->seed, MLS_SEED_SIZE);
	mls_store(entry + MLS_SEED_SIZE, 8, first_sync_id);
	if (epoch->log) {
		rc = fill_log(lineage, epoch->log, NULL, entry, ENTRY_SIZE);
	} else {
		rc = mls_append_once(lineage->disk, MLS_CAUSE_WAL, log, entry, ENTRY_SIZE);
		mls_store_appended(log);
	}
	mls_wipe(entry, sizeof(entry));
	drop_oldest(lineage->store, epochs);
	return rc;
}

/* Entries that were read, in secret memory. */
struct entries {
	uint8_t *bytes;
	size_t len;
};

/* Reads a log from `offset` on. The caller frees the entries, also after a failure. */
static int
read_entries(const struct mls_lineage *lineage, struct mls_log *log, uint64_t offset,
	     struct entries *entries)
{
	struct mls_reader *reader;
	int rc;

	if (!log || log->length == 0 || log->length % ENTRY_SIZE != 0 ||
	    log->length > mls_lineage_log_bytes(MLS_MAX_LINEAGE_EPOCHS)) {
		return -EBADMSG;
	}
	reader = mls_reader_create(lineage->disk, NULL, MLS_READ_AHEAD);
	entries->len = log->length - offset;
	entries->bytes = mls_secret_alloc(entries->len);
	rc = reader && entries->bytes ? mls_read(reader, log, offset, entries->len, entries->bytes)
				      : -ENOMEM;
	mls_reader_destroy(reader);
	return rc;
}

int
mls_lineage_latest(const struct mls_lineage *lineage, uint64_t *first_sync_id)
{
	struct mls_log *log = mls_lineage_latest_log(lineage->store);
	struct entries entries = {0};
	int rc = read_entries(lineage, log, log ? log->length - ENTRY_SIZE : 0, &entries);

	if (rc == 0) {
		*first_sync_id = mls_load(entries.bytes + MLS_SEED_SIZE, 8);
	}
	mls_secret_free(entries.bytes, entries.len);
	return rc;
}

/* Finds the epoch that made this volume's commit `sync_id`. Returns 0, -ENOENT or another errno. */
static int
epoch_at(const struct mls_lineage *lineage, const uint8_t *uuid, uint64_t sync_id, uint8_t *id)
{
	struct mls_log *log = log_before(lineage->store, sync_id + 1);
	struct entries entries = {0};
	const uint8_t *seed = NULL;
	int rc = log ? read_entries(lineage, log, log->length - ENTRY_SIZE, &entries) : -ENOENT;

	/* An anchor mostly names the latest epoch, and then damage to others does not matter. */
	if (rc == 0 && mls_load(entries.bytes + MLS_SEED_SIZE, 8) > sync_id) {
		mls_secret_free(entries.bytes, entries.len);
		entries = (struct entries){0};
		rc = read_entries(lineage, log, 0, &entries);
	}
	for (size_t at = 0; rc == 0 && at < entries.len; at += ENTRY_SIZE) {
		if (mls_load(entries.bytes + at + MLS_SEED_SIZE, 8) <= sync_id) {
			seed = entries.bytes + at;
		}
	}
	if (rc == 0) {
		rc = seed ? derive_id(id, seed, uuid) : -EBADMSG;
	}
	mls_secret_free(entries.bytes, entries.len);
	return rc;
}

int
mls_lineage_judge(const struct mls_lineage *lineage, uint64_t sync_id, const struct mls_mark *mark)
{
	const struct mls_commit_id *commit = &mark->commit;
	uint8_t epoch[MLS_EPOCH_SIZE] = {0};
	int rc;

	/* The volume ends before the mark's epoch began, so nothing shows that it forked. */
	if (commit->sync_id > sync_id && commit->sync_id - sync_id > mark->age) {
		return MLS_ROLLBACK;
	}
	rc = epoch_at(lineage, mark->uuid, mls_min(commit->sync_id, sync_id), epoch);
	if (rc != 0) {
		return rc == -ENOENT ? MLS_EXPIRED : rc;
	}
	if (memcmp(epoch, commit->epoch, MLS_EPOCH_SIZE) != 0) {
		return MLS_FORK;
	}
	return commit->sync_id <= sync_id ? MLS_DESCENDS : MLS_ROLLBACK;
}

int
mls_lineage_rewrite(const struct mls_lineage *lineage, struct mls_log *log)
{
	struct entries entries = {0};
	struct mls_log *fresh = NULL;
	int rc = read_entries(lineage, log, 0, &entries);

	if (rc == 0) {
		rc = create_log(lineage, mls_max(log->length, mls_bytes(log->capacity)), &fresh);
	}
	if (rc == 0) {
		rc = fill_log(lineage, fresh, log, entries.bytes, entries.len);
	}
	mls_log_put(fresh);
	mls_secret_free(entries.bytes, entries.len);
	return rc;
}
