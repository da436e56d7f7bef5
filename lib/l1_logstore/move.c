/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/move.h"

#include "l1_logstore/table.h"

/* Each refusal widens the area that the next try avoids. */
#define PLACES_TO_TRY 6u

struct copy {
	struct mls_log *to;
	struct mls_log_io io;
	uint64_t end;
	uint32_t buffered;
};

static int
copy_block(void *arg, uint64_t position, const uint8_t *sealed)
{
	struct copy *copy = arg;
	struct mls_log *to = copy->to;
	const uint32_t count = ++copy->buffered;

	memcpy(copy->io.buffer + mls_bytes(count - 1), sealed, MLS_BLOCK_SIZE);
	if (to->parity.sums) {
		mls_block_xor(mls_parity_sum(to->parity.sums, position), sealed);
	}
	if (count < MLS_LOG_IO_BLOCKS && position + 1 < copy->end) {
		return 0;
	}
	copy->buffered = 0;
	return mls_log_write(to, &to->extents, position + 1 - count, count, &copy->io);
}

/* Returns 0, -EAGAIN if the base refused the new place, or another errno. */
static int
try_place(struct mls_log *log, struct mls_reader *reader, const struct mls_log_io *io)
{
	struct copy copy = {.io = *io, .end = mls_log_end(log)};
	int rc = mls_store_create_copy(log, &copy.to);

	if (rc != 0) {
		return rc;
	}
	copy.to->length = log->length;
	rc = mls_reader_walk(reader, log, copy_block, &copy);
	if (rc == 0 && mls_parity_is_behind(copy.to)) {
		rc = mls_parity_write(copy.to, io);
	}
	if (rc == 0) {
		mls_store_exchange_places(log, copy.to);
	} else if (copy.to->refused.blocks > 0) {
		rc = -EAGAIN;
	}
	mls_log_put(copy.to);
	return rc;
}

int
mls_log_move(struct mls_log *log, const struct mls_log_io *from, uint32_t unwritten)
{
	struct mls_log_io io = {from->disk, from->cause,
				mls_disk_alloc(from->disk, MLS_LOG_IO_BLOCKS)};
	struct mls_reader *reader = mls_reader_create(from->disk, NULL, MLS_READ_AHEAD);
	int rc = io.buffer && reader ? -EAGAIN : -ENOMEM;

	mls_store_note_refusal(log);
	if (reader && unwritten > 0) {
		mls_reader_supply(reader, mls_log_end(log) - unwritten, from->buffer);
	}
	for (unsigned tries = 0; rc == -EAGAIN && tries < PLACES_TO_TRY; tries++) {
		rc = try_place(log, reader, &io);
	}
	mls_reader_destroy(reader);
	mls_disk_free(io.disk, io.buffer);
	return rc == -EAGAIN ? -EIO : rc;
}

int
mls_log_resume(struct mls_log *log, struct mls_disk *disk)
{
	struct mls_reader *reader;
	int rc;

	if (!log->parity.present || log->parity.sums) {
		return 0;
	}
	reader = mls_reader_create(disk, NULL, MLS_READ_AHEAD);
	rc = reader ? mls_reader_sum(reader, log, &log->parity.sums) : -ENOMEM;
	mls_reader_destroy(reader);
	if (rc == -EBADMSG) {
		mls_log_flag_damage(log);
		return 0;
	}
	return rc;
}
