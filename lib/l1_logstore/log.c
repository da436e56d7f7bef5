/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/log.h"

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
mls_log_new(unsigned fanout, unsigned copies, const struct mls_extent *extents,
	    uint32_t extent_count, uint32_t meta_len)
{
	struct mls_log *log = calloc(1, sizeof(*log));
	uint64_t span = 0;

	if (!log) {
		return NULL;
	}
	log->extents = calloc((size_t)extent_count + 1, sizeof(*extents));
	log->meta = calloc((size_t)meta_len + 1, 1);
	if (!log->extents || !log->meta) {
		mls_log_free(log);
		return NULL;
	}
	for (uint32_t i = 0; i < extent_count; i++) {
		log->extents[i] = extents[i];
		log->extents[i].position = span;
		span += extents[i].blocks;
	}
	log->fanout = fanout;
	log->copies = copies;
	log->meta_len = meta_len;
	log->extent_count = extent_count;
	log->capacity = blocks_that_fit(fanout, copies, span);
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
	free(log->extents);
	free(log->meta);
	free(log);
}

size_t
mls_log_memory(const struct mls_log *log)
{
	return sizeof(*log) + secrets_size(log) + log->meta_len +
	       log->extent_count * sizeof(*log->extents);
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

uint64_t
mls_log_address(const struct mls_log *log, uint64_t position, uint64_t *run)
{
	const struct mls_extent *extent = log->extents;
	uint64_t offset;

	for (uint32_t count = log->extent_count; count > 1;) {
		uint32_t half = count / 2;

		extent += extent[half].position <= position ? half : 0;
		count -= half;
	}
	offset = position - extent->position;
	assert(offset < extent->blocks);
	*run = mls_min(*run, extent->blocks - offset);
	return extent->start + offset;
}
