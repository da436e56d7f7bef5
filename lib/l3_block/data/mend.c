/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/data/mend.h"

#include "base/bitmap.h"
#include "base/secret.h"

_Static_assert(MLS_FETCH_RECORDS <= MLS_MENDING_BLOCKS, "one mending serves a fetch");

/* In secret memory. */
struct checker {
	struct mls_cipher cipher;
	uint8_t plain[MLS_BLOCK_SIZE];
	struct mls_mending mending;
	struct mls_fetch *fetch;
	/* For each block of the mending, its record. */
	uint8_t records[MLS_MENDING_BLOCKS];
};

static bool
check_copy(struct mls_mending *mending, uint32_t i, const uint8_t *copy)
{
	struct checker *checker = MLS_CONTAINER(mending, struct checker, mending);
	const struct mls_record *record = &checker->fetch->records[checker->records[i]];

	memcpy(mls_fetch_ciphertext(checker->fetch, checker->records[i]), copy, MLS_BLOCK_SIZE);
	return mls_cipher_decrypt(&checker->cipher, mls_record_lba(record), checker->plain, copy,
				  record);
}

uint64_t
mls_fetch_mend(struct mls_fetch *fetch, uint64_t mask, struct mls_keys *keys)
{
	struct mls_copies *copies = mls_disk_copies(fetch->common->disk);
	struct checker *checker = mls_secret_alloc(sizeof(*checker));
	struct mls_mending *mending;

	mask &= fetch->stored;
	fetch->unread |= mask;
	if (!checker) {
		return mask;
	}
	mls_cipher_init(&checker->cipher, keys, fetch->common->uuid);
	checker->fetch = fetch;
	mending = &checker->mending;
	mending->check = check_copy;
	for (uint64_t left = mask; left != 0; left &= left - 1) {
		checker->records[mending->count] = __builtin_ctzll(left);
		mending->blocks[mending->count++] =
			mls_record_hba(&fetch->records[__builtin_ctzll(left)]).block;
	}
	copies->mend(copies, mending);
	for (uint32_t i = 0; i < mending->count; i++) {
		fetch->unread &=
			mending->readable & mls_bit(i) ? ~mls_bit(checker->records[i]) : UINT64_MAX;
		mask &= mending->found & mls_bit(i) ? ~mls_bit(checker->records[i]) : UINT64_MAX;
	}
	mls_secret_free(checker, sizeof(*checker));
	return mask;
}

static int
read_again(struct mls_fetch *fetch, uint32_t i, struct mls_keys *keys)
{
	struct mls_disk *disk = fetch->common->disk;

	if (!mls_disk_copies(disk)) {
		return mls_disk_read(disk, mls_record_hba(&fetch->records[i]).block, 1,
				     mls_fetch_ciphertext(fetch, i));
	}
	mls_fetch_mend(fetch, mls_bit(i), keys);
	return fetch->unread & mls_bit(i) ? -EIO : 0;
}

int
mls_fetch_recheck(struct mls_fetch *fetch, uint32_t i, mls_lba lba, int status,
		  struct mls_retry retry)
{
	struct mls_disk *disk = fetch->common->disk;
	uint8_t *sealed = mls_fetch_ciphertext(fetch, i);

	mls_count(&disk->errors, fetch->reads_failed);
	fetch->reads_failed = 0;
	if (status == -EIO && retry.tries == 0) {
		mls_warn(fetch->common, "the base failed a read of the data at byte %" PRIu64,
			 (uint64_t)mls_bytes(lba.block));
		return -EIO;
	}
	if (retry.tries == 0) {
		return mls_note_damage(fetch->common, lba, &fetch->records[i]) != 0 ? -EIO : status;
	}
	for (unsigned try = 1; try <= retry.tries && status != 0 && fetch->stored & mls_bit(i);
	     try++) {
		mls_fiber_sleep(status == -EIO ? MLS_MS << try : 0);
		status = read_again(fetch, i, retry.cipher->keys);
		if (status == 0) {
			fetch->unread &= ~mls_bit(i);
			status = mls_fetch_open(fetch, i, lba, retry.cipher, retry.out);
		} else if (!mls_disk_answers(disk, sealed)) {
			return -EIO;
		}
	}
	return status == 0 ? 0 : -EBADMSG;
}
