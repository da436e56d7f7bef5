/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Floors. A copy of the header or journal that refuses writes keeps an older state, which is whole
 * and authentic. If the current copy were then lost, that state would open as if it were the
 * latest. So before anything is acknowledged, a floor records the commit that the volume has
 * reached, and recovery refuses to end below it.
 *
 *   0       16        24    56       4096
 *   | epoch | sync id | MAC | zeroes |
 *
 * A floor is written only when its commit is durable, so it stays true and is never erased. One
 * that fails its MAC is ignored: whatever is put in its place cannot block an open.
 */

#include "base/secret.h"
#include "l0_journal/block.h"

enum {
	AT_SYNC_ID = MLS_EPOCH_SIZE,
	AT_MAC = AT_SYNC_ID + 8,
	FLOOR_SIZE = AT_MAC + MLS_DIGEST_SIZE,
};

static int
compute_mac(const struct mls_journal *journal, const uint8_t *volume_key, const uint8_t *floor,
	    uint8_t *mac)
{
	uint8_t key[MLS_KEY_SIZE];
	int rc = mls_derive(key, volume_key, journal->uuid, "floor", NULL, 0);

	if (rc == 0) {
		mls_digest_keyed(mac, key, floor, AT_MAC);
	}
	mls_wipe(key, sizeof(key));
	return rc;
}

int
mls_journal_write_floor(struct mls_journal *journal, unsigned slot, const uint8_t *volume_key)
{
	uint8_t floor[FLOOR_SIZE];
	int rc;

	assert(slot < MLS_FLOORS);
	memcpy(floor, journal->last.epoch, MLS_EPOCH_SIZE);
	mls_store(floor + AT_SYNC_ID, 8, journal->last.sync_id);
	rc = compute_mac(journal, volume_key, floor, floor + AT_MAC);
	if (rc != 0) {
		return rc;
	}
	memset(journal->window[0], 0, MLS_BLOCK_SIZE);
	memcpy(journal->window[0], floor, FLOOR_SIZE);
	rc = mls_disk_write_block(journal->disk, MLS_FLOOR_BLOCK + slot, journal->window[0]);
	return rc != 0 ? -EAGAIN : mls_disk_flush(journal->disk);
}

/* Raises `*highest` to the floor in `exposed`, if that is one. Returns 0, -EBADMSG or -ENOMEM. */
static int
take_floor(const struct mls_journal *journal, const uint8_t *exposed, struct mls_commit_id *highest)
{
	uint8_t floor[FLOOR_SIZE];
	uint8_t mac[MLS_DIGEST_SIZE];
	int rc;

	mls_copy_exposed(floor, exposed, FLOOR_SIZE);
	if (mls_is_zero(floor, FLOOR_SIZE)) {
		return 0;
	}
	rc = compute_mac(journal, journal->volume_key, floor, mac);
	if (rc != 0 || !mls_same_secret(mac, floor + AT_MAC, MLS_DIGEST_SIZE)) {
		return rc != 0 ? rc : -EBADMSG;
	}
	if (mls_load(floor + AT_SYNC_ID, 8) > highest->sync_id) {
		memcpy(highest->epoch, floor, MLS_EPOCH_SIZE);
		highest->sync_id = mls_load(floor + AT_SYNC_ID, 8);
	}
	return 0;
}

int
mls_journal_read_floor(struct mls_journal *journal, struct mls_commit_id *highest)
{
	bool read =
		mls_disk_read(journal->disk, MLS_FLOOR_BLOCK, MLS_FLOORS, journal->window[0]) == 0;

	*highest = (struct mls_commit_id){0};
	for (unsigned slot = 0; slot < MLS_FLOORS; slot++) {
		uint8_t *exposed = journal->window[0] + mls_bytes(slot);
		int rc = read ? take_floor(journal, exposed, highest) : -EBADMSG;

		for (unsigned i = 1; i < MLS_DISK_TRIES && rc == -EBADMSG; i++) {
			if (mls_disk_read(journal->disk, MLS_FLOOR_BLOCK + slot, 1, exposed) == 0) {
				rc = take_floor(journal, exposed, highest);
			}
		}
		if (rc == -ENOMEM) {
			return rc;
		}
	}
	return 0;
}
