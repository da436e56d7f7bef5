/* SPDX-License-Identifier: BSD-3-Clause */

/* Giving the last commit to the members of a mirror that a crash left without it. */

#include "base/copies.h"
#include "base/secret.h"
#include "l0_journal/block.h"

struct wanted {
	struct mls_mending mending;
	struct mls_journal *journal;
	uint8_t digest[MLS_DIGEST_SIZE];
	struct mls_journal_block block;
};

static bool
check_copy(struct mls_mending *mending, uint32_t i, const uint8_t *copy)
{
	struct wanted *wanted = MLS_CONTAINER(mending, struct wanted, mending);
	uint8_t digest[MLS_DIGEST_SIZE];

	mls_digest(digest, copy, MLS_BLOCK_SIZE);
	return memcmp(digest, wanted->digest, MLS_DIGEST_SIZE) == 0 &&
	       mls_journal_open(wanted->journal, copy, &wanted->block) == 0;
}

/* Backwards, since each block holds the digest of the one before it. */
int
mls_journal_spread_last(struct mls_journal *journal)
{
	struct mls_copies *copies = mls_disk_copies(journal->disk);
	struct wanted wanted = {{.count = 2, .check = check_copy}, .journal = journal};
	int rc = 0;

	memcpy(wanted.digest, journal->last_digest, MLS_DIGEST_SIZE);
	for (uint64_t index = journal->length; rc == 0 && index-- > journal->mirrored_length;) {
		for (unsigned copy = 0; copy < 2; copy++) {
			wanted.mending.blocks[copy] =
				mls_journal_address(&journal->layout, copy, journal->area, index);
		}
		rc = -EIO;
		for (unsigned try = 0; try < MLS_DISK_TRIES && rc != 0; try++) {
			copies->mend(copies, &wanted.mending);
			rc = wanted.mending.found != 0 ? 0 : -EIO;
		}
		memcpy(wanted.digest, wanted.block.previous, MLS_DIGEST_SIZE);
	}
	mls_wipe(&wanted, sizeof(wanted));
	return rc != 0 ? rc : mls_disk_flush(journal->disk);
}
