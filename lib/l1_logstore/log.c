/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/log.h"

#define WRITE_TRIES 2u

uint64_t
mls_log_span(unsigned fanout, unsigned copies, uint64_t blocks)
{
	uint64_t span = blocks * copies;

	for (uint64_t nodes = blocks / fanout; nodes > 0; nodes /= fanout) {
		span += 2 * nodes;
	}
	return span;
}

unsigned
mls_log_levels(unsigned fanout, uint64_t blocks)
{
	unsigned levels = 1;

	assert(fanout >= MLS_MIN_FANOUT);
	for (; blocks >= fanout; blocks /= fanout) {
		levels++;
	}
	return levels;
}

static uint64_t
blocks_that_fit(unsigned fanout, unsigned copies, uint64_t span)
{
	uint64_t low = 0;
	uint64_t high = mls_min(span, MLS_MAX_LOG_BLOCKS);

	while (low < high) {
		uint64_t middle = (low + high + 1) / 2;

		if (mls_log_span(fanout, copies, middle) <= span) {
			low = middle;
		} else {
			high = middle - 1;
		}
	}
	return low;
}

static size_t
secrets_size(const struct mls_log *log)
{
	return MLS_BLOCK_SIZE + (size_t)log->levels * log->fanout * MLS_ENTRY_SIZE;
}

struct mls_log *
mls_log_new(unsigned fanout, unsigned copies, const struct mls_extents *extents, uint32_t meta_len)
{
	struct mls_log *log = calloc(1, sizeof(*log));

	if (!log) {
		return NULL;
	}
	log->meta = calloc((size_t)meta_len + 1, 1);
	if (!log->meta || mls_extents_copy(&log->extents, extents) != 0) {
		mls_log_free(log);
		return NULL;
	}
	log->fanout = fanout;
	log->copies = copies;
	log->meta_len = meta_len;
	log->capacity = blocks_that_fit(fanout, copies, log->extents.blocks);
	log->levels = mls_log_levels(fanout, log->capacity);
	log->refs = 1;
	log->secrets = mls_secret_alloc(secrets_size(log));
	log->node_slots = calloc(mls_log_node_count(log) + 1, sizeof(*log->node_slots));
	if (!log->secrets || !log->node_slots) {
		mls_log_free(log);
		return NULL;
	}
	return log;
}

void
mls_log_free(struct mls_log *log)
{
	mls_secret_free(log->secrets, secrets_size(log));
	free(log->node_slots);
	free(log->extents.list);
	free(log->parity.ring.list);
	free(log->parity.sums);
	free(log->meta);
	free(log);
}

size_t
mls_log_memory(const struct mls_log *log)
{
	return sizeof(*log) + secrets_size(log) + log->meta_len +
	       ((size_t)log->extents.count + log->parity.ring.count) * sizeof(struct mls_extent) +
	       (log->parity.sums ? mls_bytes(MLS_COLUMNS) : 0);
}

uint64_t
mls_log_entries(const struct mls_log *log, unsigned level, uint64_t blocks)
{
	while (level-- > 0) {
		blocks /= log->fanout;
	}
	return blocks;
}

/* The data block whose writing completes a node. */
static uint64_t
last_block_under(const struct mls_log *log, unsigned level, uint64_t index)
{
	uint64_t end = index + 1;

	while (level-- > 0) {
		end *= log->fanout;
	}
	return end - 1;
}

uint64_t
mls_log_position(const struct mls_log *log, unsigned level, uint64_t index)
{
	uint64_t data = mls_log_span(log->fanout, log->copies, last_block_under(log, level, index));

	return level == 0 ? data : data + log->copies + 2 * (uint64_t)(level - 1);
}

static uint64_t
nodes_among(const struct mls_log *log, uint64_t blocks)
{
	return mls_log_span(log->fanout, 0, blocks) / 2;
}

uint64_t
mls_log_node_count(const struct mls_log *log)
{
	return nodes_among(log, log->capacity);
}

mls_cache_slot *
mls_log_node_slot(const struct mls_log *log, unsigned level, uint64_t index)
{
	return &log->node_slots[nodes_among(log, last_block_under(log, level, index)) + level - 1];
}

int
mls_log_write(struct mls_log *log, const struct mls_extents *extents, uint64_t position,
	      uint32_t count, const struct mls_log_io *io)
{
	for (uint64_t done = 0, run; done < count; done += run) {
		uint64_t address;
		unsigned tries = 0;

		run = count - done;
		address = mls_extents_address(extents, position + done, &run);
		while (mls_disk_write(io->disk, io->cause, address, run,
				      io->buffer + mls_bytes(done)) != 0) {
			if (++tries == WRITE_TRIES) {
				log->refused = (struct mls_extent){.start = address, .blocks = run};
				return -EIO;
			}
		}
	}
	return 0;
}
