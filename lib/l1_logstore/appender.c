/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/appender.h"

#include "base/secret.h"
#include "crypto/derive.h"

#define BUFFER_BLOCKS 32u
#define KEYS_AT_ONCE 32u

/* In secret memory. */
struct mls_appender {
	struct mls_aead aead;
	uint8_t keys[KEYS_AT_ONCE][MLS_KEY_SIZE];
	unsigned keys_left;

	struct mls_disk *disk;
	enum mls_cause cause;
	struct mls_log *log;
	/* Sealed blocks, which go to `position` and on. */
	uint8_t *buffer;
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
	appender->disk = disk;
	appender->cause = cause;
	appender->buffer = mls_disk_alloc(disk, BUFFER_BLOCKS);
	if (!appender->buffer) {
		mls_appender_destroy(appender);
		return NULL;
	}
	return appender;
}

void
mls_appender_destroy(struct mls_appender *appender)
{
	if (appender) {
		mls_disk_free(appender->disk, appender->buffer);
		mls_secret_free(appender, sizeof(*appender));
	}
}

void
mls_appender_start(struct mls_appender *appender, struct mls_log *log)
{
	appender->log = log;
	appender->buffered = 0;
	appender->position = mls_log_position(log, 0, mls_log_blocks(log));
	appender->status = 0;
}

int
mls_appender_drain(struct mls_appender *appender)
{
	for (uint32_t done = 0; done < appender->buffered && appender->status == 0;) {
		uint64_t run = appender->buffered - done;
		uint64_t address = mls_log_address(appender->log, appender->position + done, &run);

		appender->status = mls_disk_write(appender->disk, appender->cause, address, run,
						  appender->buffer + mls_bytes(done));
		done += run;
	}
	appender->position += appender->buffered;
	appender->buffered = 0;
	return appender->status;
}

/* Seals a block under a new key into the buffer, and fills in its entry. */
static int
seal(struct mls_appender *appender, const uint8_t *plain, unsigned copies, uint8_t *entry)
{
	uint8_t *sealed;

	if (appender->buffered + copies > BUFFER_BLOCKS && mls_appender_drain(appender) != 0) {
		return appender->status;
	}
	if (appender->keys_left == 0) {
		if (mls_random(appender->keys, sizeof(appender->keys)) != 0) {
			return -EIO;
		}
		appender->keys_left = KEYS_AT_ONCE;
	}
	memcpy(entry, appender->keys[--appender->keys_left], MLS_KEY_SIZE);
	sealed = appender->buffer + mls_bytes(appender->buffered);
	mls_aead_init(&appender->aead, entry);
	mls_aead_seal(&appender->aead, &mls_aead_single_use, sealed, plain, MLS_BLOCK_SIZE,
		      entry + MLS_KEY_SIZE);
	if (copies == 2) {
		memcpy(sealed + MLS_BLOCK_SIZE, sealed, MLS_BLOCK_SIZE);
	}
	appender->buffered += copies;
	return 0;
}

/* Adds the log's next data block, and every node that it completes. */
static int
add_block(struct mls_appender *appender, const uint8_t *plain)
{
	struct mls_log *log = appender->log;
	uint64_t index = mls_log_blocks(log);
	int rc = seal(appender, plain, log->copies, mls_log_frontier(log, 0, index));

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
