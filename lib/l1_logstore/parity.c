/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/log.h"

_Static_assert(MLS_COLUMNS <= MLS_LOG_IO_BLOCKS, "the parity of one commit fits the buffer");

typedef uint8_t vector __attribute__((vector_size(64), aligned(1), may_alias));

uint32_t
mls_parity_blocks(bool grows, uint64_t span)
{
	return mls_min(span, grows ? 2 * MLS_COLUMNS : MLS_COLUMNS);
}

uint8_t *
mls_parity_new_sums(void)
{
	return mls_alloc_lines(mls_bytes(MLS_COLUMNS));
}

void
mls_block_xor(uint8_t *sum, const uint8_t *block)
{
	for (size_t at = 0; at < MLS_BLOCK_SIZE; at += sizeof(vector)) {
		*(vector *)(sum + at) ^= *(const vector *)(block + at);
	}
}

uint64_t
mls_parity_address(const struct mls_parity *parity, uint64_t position)
{
	const uint64_t slots = parity->ring.blocks;
	const uint64_t back = (parity->written.end - 1 - position) % MLS_COLUMNS + 1;
	uint64_t run = 1;

	assert(position < parity->written.end && back <= slots);
	return mls_extents_address(&parity->ring, (parity->written.head + slots - back) % slots,
				   &run);
}

bool
mls_parity_is_behind(const struct mls_log *log)
{
	return log->parity.present && log->parity.written.end < mls_log_end(log);
}

int
mls_parity_write(struct mls_log *log, const struct mls_log_io *io)
{
	struct mls_parity *parity = &log->parity;
	const uint64_t end = mls_log_end(log);
	const uint32_t slots = parity->ring.blocks;
	uint32_t head = parity->journalled.head;
	uint64_t position = end - mls_min(end - parity->journalled.end, MLS_COLUMNS);

	while (position < end) {
		const uint32_t slot = head % slots;
		const uint32_t count = mls_min(end - position, slots - slot);

		for (uint32_t i = 0; i < count; i++) {
			memcpy(io->buffer + mls_bytes(i), mls_parity_sum(parity->sums, position++),
			       MLS_BLOCK_SIZE);
		}
		if (mls_log_write(log, &parity->ring, slot, count, io) != 0) {
			return -EIO;
		}
		head = slot + count;
	}
	parity->written = (struct mls_ring_state){.end = end, .head = head};
	return 0;
}
