/* SPDX-License-Identifier: BSD-3-Clause */

#include "l0_journal/block.h"

#include "base/secret.h"

enum {
	AT_SYNC_ID = 16,
	AT_PART = 24,
	CLEAR_SIZE = 28,
	/* Within the encrypted body. */
	AT_PARTS = 32,
	AT_USED = 36,
	AT_SNAPSHOT = 38,
	AT_PAYLOAD = 40,
	BODY_SIZE = AT_PAYLOAD + MLS_JOURNAL_PAYLOAD,
};

_Static_assert(CLEAR_SIZE + BODY_SIZE + MLS_TAG_SIZE == MLS_BLOCK_SIZE, "a journal block");
_Static_assert(CLEAR_SIZE - AT_SYNC_ID == MLS_NONCE_SIZE, "sync id and part are the nonce");

static int
use_epoch(struct mls_journal *journal, const uint8_t *epoch)
{
	uint8_t key[MLS_KEY_SIZE];
	int rc;

	if (journal->keyed && memcmp(journal->keyed_epoch, epoch, MLS_EPOCH_SIZE) == 0) {
		return 0;
	}
	rc = mls_derive(key, journal->volume_key, journal->uuid, "journal", epoch, MLS_EPOCH_SIZE);
	if (rc == 0) {
		mls_aead_init(&journal->aead, key);
		memcpy(journal->keyed_epoch, epoch, MLS_EPOCH_SIZE);
		journal->keyed = true;
	}
	mls_wipe(key, sizeof(key));
	return rc;
}

int
mls_journal_seal(struct mls_journal *journal, const struct mls_journal_block *block, uint8_t *raw)
{
	struct mls_aead_binding binding = {raw + AT_SYNC_ID, raw, CLEAR_SIZE};
	uint8_t body[BODY_SIZE] = {0};
	int rc = use_epoch(journal, block->commit.epoch);

	if (rc != 0) {
		return rc;
	}
	memcpy(raw, block->commit.epoch, MLS_EPOCH_SIZE);
	mls_store(raw + AT_SYNC_ID, 8, block->commit.sync_id);
	mls_store(raw + AT_PART, 4, block->part);
	memcpy(body, block->previous, MLS_DIGEST_SIZE);
	mls_store(body + AT_PARTS, 4, block->parts);
	mls_store(body + AT_USED, 2, block->used);
	mls_store(body + AT_SNAPSHOT, 2, block->snapshot);
	memcpy(body + AT_PAYLOAD, block->payload, block->used);
	mls_aead_seal(&journal->aead, &binding, raw + CLEAR_SIZE, body, BODY_SIZE,
		      raw + CLEAR_SIZE + BODY_SIZE);
	return 0;
}

int
mls_journal_open(struct mls_journal *journal, const uint8_t *raw, struct mls_journal_block *block)
{
	struct mls_aead_binding binding = {raw + AT_SYNC_ID, raw, CLEAR_SIZE};
	uint8_t body[BODY_SIZE];
	int rc;

	/* Commits count from 1, which spares a key for every block that was never written. */
	if (mls_load(raw + AT_SYNC_ID, 8) == 0) {
		return -EBADMSG;
	}
	rc = use_epoch(journal, raw);
	if (rc != 0) {
		return rc;
	}
	if (!mls_aead_open(&journal->aead, &binding, body, raw + CLEAR_SIZE, BODY_SIZE,
			   raw + CLEAR_SIZE + BODY_SIZE)) {
		return -EBADMSG;
	}
	memcpy(block->commit.epoch, raw, MLS_EPOCH_SIZE);
	block->commit.sync_id = mls_load(raw + AT_SYNC_ID, 8);
	block->part = mls_load(raw + AT_PART, 4);
	memcpy(block->previous, body, MLS_DIGEST_SIZE);
	block->parts = mls_load(body + AT_PARTS, 4);
	block->used = mls_load(body + AT_USED, 2);
	block->snapshot = mls_load(body + AT_SNAPSHOT, 2) != 0;
	if (block->part >= block->parts || block->used > MLS_JOURNAL_PAYLOAD ||
	    (block->part == 0 && block->used < MLS_JOURNAL_STAMP_SIZE)) {
		return -EBADMSG;
	}
	memcpy(block->payload, body + AT_PAYLOAD, block->used);
	return 0;
}
