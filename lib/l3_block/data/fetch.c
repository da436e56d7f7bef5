/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/data/fetch.h"

#include "base/bitmap.h"

static void
read_done(struct mls_device_request *read, int status)
{
	struct mls_fetch *fetch = read->arg;

	for (uint32_t i = 0; status != 0 && i < fetch->count; i++) {
		size_t offset = mls_fetch_ciphertext(fetch, i) - (uint8_t *)read->buf;

		fetch->unread |= offset < mls_bytes(read->count) ? mls_bit(i) : 0;
	}
	fetch->reads_failed += status != 0;
	if (--fetch->reads_pending == 0) {
		fetch->done(fetch);
	}
}

bool
mls_fetch_add(struct mls_fetch *fetch)
{
	const struct mls_record *record = &fetch->records[fetch->count];
	struct mls_device_request *last =
		fetch->read_count ? &fetch->reads[fetch->read_count - 1] : NULL;
	mls_hba hba = mls_record_hba(record);
	uint64_t gap = last ? hba.block - (last->block + last->count) : UINT64_MAX;

	assert(fetch->reads);
	if (!mls_record_is_put(record) ||
	    mls_segment_of(fetch->segments, hba).number == MLS_NO_SEGMENT) {
		fetch->slots[fetch->count++] = 0;
		return true;
	}
	if (last && gap <= fetch->longest_gap && last->count + gap < MLS_DEVICE_MAX_BLOCKS &&
	    fetch->buffer_used + gap < fetch->capacity) {
		last->count += gap + 1;
		fetch->buffer_used += gap + 1;
	} else if (fetch->buffer_used < fetch->capacity) {
		fetch->reads[fetch->read_count++] = (struct mls_device_request){
			.op = MLS_DEVICE_READ,
			.block = hba.block,
			.count = 1,
			.buf = fetch->buffer + mls_bytes(fetch->buffer_used++),
			.done = read_done,
			.arg = fetch,
		};
	} else {
		return false;
	}
	fetch->stored |= mls_bit(fetch->count);
	fetch->slots[fetch->count++] = fetch->buffer_used - 1;
	return true;
}

void
mls_fetch_start(struct mls_fetch *fetch, struct mls_device_queue *queue)
{
	const uint32_t count = fetch->reads_pending = fetch->read_count;

	for (uint32_t i = 0; i < count; i++) {
		queue->submit(queue, &fetch->reads[i]);
	}
	if (count == 0) {
		fetch->done(fetch);
	}
}

int
mls_fetch_open(const struct mls_fetch *fetch, uint32_t i, mls_lba lba, struct mls_cipher *cipher,
	       uint8_t *out)
{
	const struct mls_record *record = &fetch->records[i];

	if (fetch->stored & ~fetch->unread & mls_bit(i)) {
		const uint8_t *sealed = mls_fetch_ciphertext(fetch, i);

		if (fetch->copy) {
			mls_copy_exposed(fetch->copy, sealed, MLS_BLOCK_SIZE);
			sealed = fetch->copy;
		}
		return mls_cipher_decrypt(cipher, lba, out, sealed, record) ? 0 : -EBADMSG;
	}
	memset(out, 0, MLS_BLOCK_SIZE);
	if (fetch->stored & mls_bit(i)) {
		return -EIO;
	}
	return mls_record_kind(record->bytes) == MLS_HOLE ? 0 : -EBADMSG;
}
