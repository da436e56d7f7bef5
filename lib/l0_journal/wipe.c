/* SPDX-License-Identifier: BSD-3-Clause */

/* Erasing the blocks of the journal that are not live. */

#include "base/secret.h"
#include "l0_journal/block.h"

/* Of a block that refused its zeroes: returns 0 if the volume key gets nothing out of it. */
static int
require_useless(struct mls_journal *journal, uint64_t address)
{
	struct mls_journal_block block;
	uint8_t raw[MLS_BLOCK_SIZE];
	int rc = -EBADMSG;

	for (unsigned i = 0; i < MLS_DISK_TRIES && rc == -EBADMSG; i++) {
		if (mls_disk_read(journal->disk, address, 1, journal->window[1]) == 0) {
			mls_copy_exposed(raw, journal->window[1], MLS_BLOCK_SIZE);
			rc = mls_journal_open(journal, raw, &block);
		} else if (!mls_disk_answers(journal->disk, journal->window[1])) {
			rc = -EIO;
		}
	}
	mls_wipe(&block, sizeof(block));
	return rc == -EBADMSG ? 0 : -EAGAIN;
}

static bool
wipe_window(struct mls_journal *journal, const struct mls_journal_layout *layout, unsigned area,
	    uint64_t index, uint32_t count)
{
	uint32_t refused[2];
	bool wiped = true;

	memset(journal->window[0], 0, mls_bytes(count));
	mls_journal_write_window(journal, layout, area, index, count, refused);
	for (unsigned copy = 0; copy < 2; copy++) {
		uint64_t first = mls_journal_address(layout, copy, area, index);

		for (uint32_t i = 0; i < count && wiped; i++) {
			wiped = !(refused[copy] >> i & 1) ||
				require_useless(journal, first + i) == 0;
		}
	}
	return wiped;
}

/* Zeroes each area of `layout` from `from[area]` to `to`. */
static int
wipe(struct mls_journal *journal, const struct mls_journal_layout *layout, const uint64_t *from,
     uint64_t to)
{
	bool wiped = true;
	int rc;

	for (unsigned area = 0; area < 2; area++) {
		for (uint64_t i = from[area]; i < to; i += MLS_JOURNAL_WINDOW) {
			wiped &= wipe_window(journal, layout, area, i,
					     mls_min(to - i, MLS_JOURNAL_WINDOW));
		}
	}
	rc = mls_disk_flush(journal->disk);
	return rc == 0 && !wiped ? -EAGAIN : rc;
}

int
mls_journal_wipe_stale(struct mls_journal *journal)
{
	uint64_t from[2] = {0, 0};

	from[journal->area] = journal->length;
	return wipe(journal, &journal->layout, from, journal->layout.area_blocks);
}

int
mls_journal_wipe_retired(struct mls_journal *journal, const struct mls_journal_layout *layout)
{
	static const uint64_t from[2] = {0, 0};

	return wipe(journal, layout, from, 1);
}

int
mls_journal_wipe_place(struct mls_journal *journal, const struct mls_journal_layout *layout)
{
	static const uint64_t from[2] = {0, 0};

	return wipe(journal, layout, from, layout->area_blocks);
}
