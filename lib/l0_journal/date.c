/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling how new a journal's blocks are, whether or not they make a chain. */

#include "base/secret.h"
#include "l0_journal/block.h"

uint64_t
mls_journal_date(struct mls_journal *journal, const uint8_t *raw)
{
	struct mls_journal_block block;
	const uint64_t sync_id =
		mls_journal_open(journal, raw, &block) == 0 ? block.commit.sync_id : 0;

	mls_wipe(&block, sizeof(block));
	return sync_id;
}

static int
date_blocks(struct mls_journal *journal, uint64_t first, uint64_t count, uint64_t *latest)
{
	uint8_t raw[MLS_BLOCK_SIZE];

	if (mls_disk_read(journal->disk, first, count, journal->window[0]) != 0) {
		return -EIO;
	}
	for (uint64_t i = 0; i < count; i++) {
		mls_copy_exposed(raw, journal->window[0] + mls_bytes(i), MLS_BLOCK_SIZE);
		*latest = mls_max(*latest, mls_journal_date(journal, raw));
		mls_fiber_pause();
	}
	return 0;
}

int
mls_journal_date_all(struct mls_journal *journal, uint64_t *latest)
{
	const struct mls_journal_layout *layout = &journal->layout;
	int rc = 0;

	*latest = 0;
	for (uint64_t at = 0; at < 2 * layout->area_blocks; at += MLS_JOURNAL_WINDOW) {
		const uint64_t count = mls_min(2 * layout->area_blocks - at, MLS_JOURNAL_WINDOW);
		const int first = date_blocks(journal, layout->copy[0] + at, count, latest);
		const int second = date_blocks(journal, layout->copy[1] + at, count, latest);

		rc = first != 0 && second != 0 ? -EIO : rc;
	}
	return rc;
}
