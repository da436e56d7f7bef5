/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one way to read data blocks from the base and check them, for hosts and background work
 * alike. Add the blocks' records, start the reads, and when they are done open each block. A block
 * that fails goes to mls_fetch_recheck, in mend.h.
 *
 * Unless the caller is in a section of `common->reads` from before the look-up, a block may fail
 * its check only because it was freed meanwhile: see `common->frees`.
 */

#ifndef MLS_BLOCK_FETCH_H
#define MLS_BLOCK_FETCH_H

#include "l3_block/common/common.h"
#include "l3_block/keys/cipher.h"
#include "l3_block/space/segments.h"

#define MLS_FETCH_RECORDS 64u
#define MLS_FETCH_MAX_BUFFER 256u

struct mls_fetch {
	/* The owner sets these once. `records` and `reads` have room for as many as it will add. */
	struct mls_common *common;
	const struct mls_segments *segments;
	struct mls_record *records;
	struct mls_device_request *reads;
	/* Fit for I/O, of `capacity` blocks. */
	uint8_t *buffer;
	uint32_t capacity;
	/* One request reads over a gap of up to so many blocks between two that are wanted. */
	uint32_t longest_gap;
	/* If not NULL, a block is opened from a copy that is left here, out of the base's reach. */
	uint8_t *copy;
	/* Called on the thread that started the reads; from inside the start, if there are none. */
	void (*done)(struct mls_fetch *fetch);

	uint32_t count;
	uint32_t buffer_used;
	uint32_t read_count;
	uint32_t reads_pending;
	uint32_t reads_failed;
	/* Masks of the records that name a block, and of those that the base did not deliver. */
	uint64_t stored;
	uint64_t unread;
	/* Where in the buffer each record's block is. */
	uint8_t slots[MLS_FETCH_RECORDS];
};

static inline void
mls_fetch_reset(struct mls_fetch *fetch)
{
	fetch->count = fetch->buffer_used = fetch->read_count = fetch->reads_failed = 0;
	fetch->stored = fetch->unread = 0;
}

/* Adds `records[count]`, which the owner has filled in. False if the buffer is full. */
bool mls_fetch_add(struct mls_fetch *fetch);

void mls_fetch_start(struct mls_fetch *fetch, struct mls_device_queue *queue);

static inline uint8_t *
mls_fetch_ciphertext(const struct mls_fetch *fetch, uint32_t i)
{
	return fetch->buffer + mls_bytes(fetch->slots[i]);
}

/*
 * Decrypts the block of record `i`; a hole gives zeroes. Returns 0, or with `out` zeroed -EIO if
 * the base failed the read, or -EBADMSG if the block or its record failed its check.
 */
int mls_fetch_open(const struct mls_fetch *fetch, uint32_t i, mls_lba lba,
		   struct mls_cipher *cipher, uint8_t *out);

#endif
