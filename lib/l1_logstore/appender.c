/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/appender.h"

#include "base/secret.h"
#include "crypto/derive.h"
#include "l1_logstore/move.h"
#include "l1_logstore/table.h"

#define KEYS_AT_ONCE 32u

_Static_assert(2 * MLS_MAX_LOG_LEVELS <= MLS_LOG_IO_BLOCKS, "a block and its nodes fit the buffer");

/* In secret memory. */
struct mls_appender {
	struct mls_aead aead;
	uint8_t keys[KEYS_AT_ONCE][MLS_KEY_SIZE];
	unsigned keys_left;

	/* Parity is summed from here, where the base cannot change the block. */
	uint8_t sealed[MLS_BLOCK_SIZE];
	struct mls_log_io io;
	struct mls_log *log;
	/* The sealed blocks in the buffer, which go to `position` and on. */
	uint32_t buffered;
	uint64_t position;
	int status;
};

struct mls_appender *
mls_appender_create(struct mls_disk *disk, enum mls_cause cause)
{
	struct mls_appender *appender = mls_secret_alloc(sizeof(*appender));

	if (!appender) {
		return NULL;
	}
	appender->io = (struct mls_log_io){disk, cause, mls_disk_alloc(disk, MLS_LOG_IO_BLOCKS)};
	if (!appender->io.buffer) {
		mls_appender_destroy(appender);
		return NULL;
	}
	return appender;
}

void
mls_appender_destroy(struct mls_appender *appender)
{
	if (appender) {
		mls_disk_free(appender->io.disk, appender->io.buffer);
		mls_secret_free(appender, sizeof(*appender));
	}
}

void
mls_appender_start(struct mls_appender *appender, struct mls_log *log)
{
	appender->log = log;
	appender->buffered = 0;
	appender->position = mls_log_end(log);
	appender->status = 0;
}

/* The log's last `unwritten` positions are at the start of the buffer. */
static int
evade_refusal(struct mls_appender *appender, struct mls_log *log, uint32_t unwritten)
{
	if (!mls_bucket_grows(log->bucket)) {
		return -EIO;
	}
	return mls_log_move(log, &appender->io, unwritten) == 0 ? 0 : -EIO;
}

int
mls_appender_drain(struct mls_appender *appender)
{
	struct mls_log *log = appender->log;

	if (appender->status == 0 && appender->buffered > 0 &&
	    mls_log_write(log, &log->extents, appender->position, appender->buffered,
			  &appender->io) != 0) {
		appender->status = evade_refusal(appender, log, appender->buffered);
	}
	appender->position += appender->buffered;
	appender->buffered = 0;
	return appender->status;
}

static int
write_parity(struct mls_appender *appender, struct mls_log *log)
{
	return mls_parity_write(log, &appender->io) == 0 ? 0 : evade_refusal(appender, log, 0);
}

int
mls_appender_finish(struct mls_appender *appender)
{
	struct mls_log *log = appender->log;
	int rc = mls_appender_drain(appender);

	if (rc == 0 && mls_parity_is_behind(log)) {
		rc = write_parity(appender, log);
	}
	free(log->parity.sums);
	log->parity.sums = NULL;
	return rc;
}

static struct mls_log *
find_parity_behind(const struct mls_store *store)
{
	struct mls_log *log;

	LIST_FOREACH(log, &store->changed, changed_link) {
		if (mls_parity_is_behind(log)) {
			break;
		}
	}
	return log;
}

int
mls_appender_sync(struct mls_appender *appender, struct mls_store *store)
{
	struct mls_log *log;
	int rc = mls_appender_drain(appender);

	/* A log may be added during any wait, so each search starts anew. */
	while (rc == 0 && !store->cut_pending && (log = find_parity_behind(store))) {
		store->writing_parity = mls_log_get(log);
		rc = log->parity.sums ? write_parity(appender, log) : mls_store_drop_parity(log);
		store->writing_parity = NULL;
		mls_log_put(log);
	}
	return rc;
}

/* Seals a block under a new key into the buffer, and fills in its entry. */
static int
seal(struct mls_appender *appender, const uint8_t *plain, unsigned copies, uint8_t *entry)
{
	uint8_t *sums = appender->log->parity.sums;

	if (appender->keys_left == 0) {
		if (mls_random(appender->keys, sizeof(appender->keys)) != 0) {
			return -EIO;
		}
		appender->keys_left = KEYS_AT_ONCE;
	}
	memcpy(entry, appender->keys[--appender->keys_left], MLS_KEY_SIZE);
	mls_aead_init(&appender->aead, entry);
	mls_aead_seal(&appender->aead, &mls_aead_single_use, appender->sealed, plain,
		      MLS_BLOCK_SIZE, entry + MLS_KEY_SIZE);
	for (unsigned copy = 0; copy < copies; copy++, appender->buffered++) {
		memcpy(appender->io.buffer + mls_bytes(appender->buffered), appender->sealed,
		       MLS_BLOCK_SIZE);
		if (sums) {
			mls_block_xor(mls_parity_sum(sums, appender->position + appender->buffered),
				      appender->sealed);
		}
	}
	return 0;
}

/* Adds the log's next data block, and every node that it completes. */
static int
add_block(struct mls_appender *appender, const uint8_t *plain)
{
	struct mls_log *log = appender->log;
	uint64_t index = mls_log_blocks(log);
	uint64_t end = mls_log_position(log, 0, index + 1);
	/* The buffer is written only between blocks, where the log is whole and so can be moved. */
	int rc = end - appender->position > MLS_LOG_IO_BLOCKS ? mls_appender_drain(appender) : 0;

	if (rc == 0) {
		rc = seal(appender, plain, log->copies, mls_log_frontier(log, 0, index));
	}
	for (unsigned level = 0; rc == 0 && (index + 1) % log->fanout == 0; level++) {
		uint8_t node[MLS_BLOCK_SIZE] = {0};

		memcpy(node, mls_log_frontier(log, level, 0), (size_t)log->fanout * MLS_ENTRY_SIZE);
		index /= log->fanout;
		rc = seal(appender, node, 2, mls_log_frontier(log, level + 1, index));
		mls_wipe(node, sizeof(node));
	}
	return rc;
}

int
mls_append(struct mls_appender *appender, const void *data, size_t len)
{
	struct mls_log *log = appender->log;
	const uint8_t *bytes = data;

	if (appender->status == 0 && (log->length + len) / MLS_BLOCK_SIZE > log->capacity) {
		return -ENOSPC;
	}
	while (len > 0 && appender->status == 0) {
		size_t used = log->length % MLS_BLOCK_SIZE;
		size_t taken = mls_min(len, MLS_BLOCK_SIZE - used);

		if (taken == MLS_BLOCK_SIZE) {
			appender->status = add_block(appender, bytes);
		} else {
			memcpy(mls_log_tail(log) + used, bytes, taken);
			if (used + taken == MLS_BLOCK_SIZE) {
				appender->status = add_block(appender, mls_log_tail(log));
			}
		}
		log->length += taken;
		bytes += taken;
		len -= taken;
	}
	return appender->status;
}

int
mls_append_once(struct mls_disk *disk, enum mls_cause cause, struct mls_log *log, const void *data,
		size_t len)
{
	struct mls_appender *appender = mls_appender_create(disk, cause);
	int rc;

	if (!appender) {
		return -ENOMEM;
	}
	mls_appender_start(appender, log);
	rc = mls_append(appender, data, len);
	if (rc == 0) {
		rc = mls_appender_drain(appender);
	}
	mls_appender_destroy(appender);
	return rc;
}
