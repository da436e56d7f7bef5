/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The copies of the header on the base: A, B, and a spare. The spare is zero except during a change
 * and while A or B refuses writes. No copy is overwritten unless another holds the present header.
 *
 * A copy that refuses writes may keep an older header. It gets a floor (l0_journal/floor.c) under
 * that header's volume key, so that it never leads to an older state.
 *
 * All calls wait, on the writer thread, while no commit is under way. They return 0, -EAGAIN if the
 * base refuses too much for them to be safe, or the error of a flush.
 */

#ifndef MLS_VOLUME_HEADER_COPIES_H
#define MLS_VOLUME_HEADER_COPIES_H

#include "l0_journal/journal.h"

enum mls_header_copy {
	MLS_COPY_A,
	MLS_COPY_B,
	MLS_COPY_SPARE,
	MLS_HEADER_COPIES,
};

/* Zero it, and set the first three fields. The masks have a bit for each copy. */
struct mls_header_copies {
	struct mls_disk *disk;
	struct mls_journal *journal;
	/* One block of exposed memory. */
	uint8_t *buffer;

	/* Those that hold the present header; and that did when a change began. */
	unsigned current;
	unsigned superseded;
	/* Those that refused their last write; and, of them, those that may hold another header. */
	unsigned refusing;
	unsigned stale;
	bool spare_in_use;
};

uint64_t mls_header_copy_block(enum mls_header_copy copy);
const char *mls_header_copy_name(enum mls_header_copy copy);

/* Reads a copy into private memory, and again if it is no sound header. Returns 0 or -EIO. */
int mls_header_copy_read(struct mls_header_copies *copies, enum mls_header_copy copy,
			 uint8_t *block);

/* Compares the copies with `block`, the present header. Returns how many of A and B differ. */
unsigned mls_header_copies_check(struct mls_header_copies *copies, const uint8_t *block);

/* After a check, writes those that differ. The last commit must be durable. */
int mls_header_copies_mend(struct mls_header_copies *copies, const uint8_t *block,
			   const uint8_t *volume_key);

/* After a mend, and before the commit that names `next`: writes it to one copy. */
int mls_header_copies_begin_change(struct mls_header_copies *copies, const uint8_t *present,
				   const uint8_t *next);

/* After that commit: writes the others. */
int mls_header_copies_end_change(struct mls_header_copies *copies, const uint8_t *next,
				 const uint8_t *old_volume_key);

/* How many of A and B lack the present header because they refuse it. Does not wait. */
unsigned mls_header_copies_missing(const struct mls_header_copies *copies);

#endif
