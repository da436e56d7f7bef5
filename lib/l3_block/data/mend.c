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
