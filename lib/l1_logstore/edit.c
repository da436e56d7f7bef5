/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The table of logs in the journal. An edit is a list of operations, and a snapshot is the edit
 * that makes the table from nothing. Each starts with its code (1) and a log's id (8):
 *
 *   1 create   bucket (4), copies (1), extent count (4), and for each: start (8), blocks (4)
 *   2 meta     length (4), bytes
 *   3 append   the new length (8); for each level from 0 up, the frontier entries that are new
 *              since the old length; the bytes of the tail that are new
 *   4 delete
 */

#include "l1_logstore/table.h"

enum op {
	OP_CREATE = 1,
	OP_META,
	OP_APPEND,
	OP_DELETE,
};

#define OP_BYTES (1u + 8u)

/* The part of a log's secrets that is new between two lengths. */
struct delta {
	uint8_t *bytes;
	size_t len;
};

static struct delta
frontier_delta(const struct mls_log *log, unsigned level, uint64_t old_length)
{
	uint64_t end = mls_log_entries(log, level, mls_log_blocks(log));
	uint64_t first = mls_max(end - end % log->fanout,
				 mls_log_entries(log, level, old_length / MLS_BLOCK_SIZE));

	return (struct delta){mls_log_frontier(log, level, first), (end - first) * MLS_ENTRY_SIZE};
}

static struct delta
tail_delta(const struct mls_log *log, uint64_t old_length)
{
	uint64_t first = mls_max(old_length, mls_bytes(mls_log_blocks(log)));

	return (struct delta){mls_log_tail(log) + first % MLS_BLOCK_SIZE, log->length - first};
}

/* Steps 0 to `levels - 1` are the frontier, and the last is the tail. */
static struct delta
delta_at(const struct mls_log *log, unsigned step, uint64_t old_length)
{
	return step < log->levels ? frontier_delta(log, step, old_length)
				  : tail_delta(log, old_length);
}

uint64_t
mls_store_snapshot_bytes(unsigned fanout, uint64_t blocks)
{
	uint64_t bytes = 3 * OP_BYTES + (4 + 1 + 4) + 4 + 8;

	for (; blocks > 0; blocks /= fanout) {
		bytes += mls_min(blocks, fanout - 1) * MLS_ENTRY_SIZE;
	}
	return bytes;
}

static void
encode_op(struct mls_encoder *encoder, enum op op, const struct mls_log *log)
{
	mls_encode(encoder, 1, op);
	mls_encode(encoder, 8, log->id);
}

static void
encode_log(struct mls_encoder *encoder, const struct mls_log *log, bool whole)
{
	uint64_t old_length = whole ? 0 : log->journalled_length;

	if (whole) {
		encode_op(encoder, OP_CREATE, log);
		mls_encode(encoder, 4, log->bucket);
		mls_encode(encoder, 1, log->copies);
		mls_encode(encoder, 4, log->extent_count);
		for (uint32_t i = 0; i < log->extent_count; i++) {
			mls_encode(encoder, 8, log->extents[i].start);
			mls_encode(encoder, 4, log->extents[i].blocks);
		}
	}
	if (whole || log->meta_changed) {
		encode_op(encoder, OP_META, log);
		mls_encode(encoder, 4, log->meta_len);
		mls_encode_bytes(encoder, log->meta, log->meta_len);
	}
	if (log->length > old_length) {
		encode_op(encoder, OP_APPEND, log);
		mls_encode(encoder, 8, log->length);
		for (unsigned step = 0; step <= log->levels; step++) {
			struct delta delta = delta_at(log, step, old_length);

			mls_encode_bytes(encoder, delta.bytes, delta.len);
		}
	}
}

void
mls_store_encode_edit(const struct mls_store *store, struct mls_encoder *encoder)
{
	const struct mls_log *log;

	for (log = store->deleted; log; log = log->next_deleted) {
		encode_op(encoder, OP_DELETE, log);
	}
	LIST_FOREACH(log, &store->changed, changed_link) {
		encode_log(encoder, log, !log->journalled);
	}
}

void
mls_store_encode_snapshot(const struct mls_store *store, struct mls_encoder *encoder)
{
	for (size_t i = 0; i < store->log_count; i++) {
		encode_log(encoder, store->logs[i], true);
	}
}

static int
decode_extents(struct mls_store *store, struct mls_decoder *decoder, struct mls_extent *extents,
	       uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		extents[i].start = mls_decode(decoder, 8);
		extents[i].blocks = mls_decode(decoder, 4);
		if (!mls_chunks_claim(&store->chunks, &extents[i])) {
			return -EBADMSG;
		}
	}
	return 0;
}

static int
decode_create(struct mls_store *store, struct mls_decoder *decoder, uint64_t id)
{
	uint32_t bucket = mls_decode(decoder, 4);
	unsigned copies = mls_decode(decoder, 1);
	uint32_t count = mls_decode(decoder, 4);
	struct mls_extent *extents;
	struct mls_log *log = NULL;
	int rc;

	if (decoder->failed || id == 0 || id > INT64_MAX || copies < 1 || copies > 2 ||
	    count > decoder->left / MLS_EXTENT_BYTES) {
		return -EBADMSG;
	}
	extents = calloc((size_t)count + 1, sizeof(*extents));
	rc = extents ? decode_extents(store, decoder, extents, count) : -ENOMEM;
	if (rc == 0) {
		rc = mls_store_reserve(store, 1);
	}
	if (rc == 0) {
		log = mls_log_new(store->fanout, copies, extents, count, 0);
	}
	free(extents);
	if (!log) {
		return rc != 0 ? rc : -ENOMEM;
	}
	log->store = store;
	log->id = id;
	log->bucket = bucket;
	log->journalled = true;
	mls_store_insert(store, log);
	store->next_id = mls_max(store->next_id, id + 1);
	return 0;
}

static int
decode_meta(struct mls_log *log, struct mls_decoder *decoder)
{
	uint32_t len = mls_decode(decoder, 4);
	const uint8_t *bytes = mls_decode_bytes(decoder, len);
	uint8_t *meta;

	if (!bytes || len > MLS_MAX_META) {
		return -EBADMSG;
	}
	meta = malloc((size_t)len + 1);
	if (!meta) {
		return -ENOMEM;
	}
	free(log->meta);
	log->meta = memcpy(meta, bytes, len);
	log->meta_len = len;
	return 0;
}

static int
decode_append(struct mls_log *log, struct mls_decoder *decoder)
{
	uint64_t length = mls_decode(decoder, 8);
	uint64_t old_length = log->length;

	if (length < old_length || length / MLS_BLOCK_SIZE > log->capacity) {
		return -EBADMSG;
	}
	log->length = log->journalled_length = length;
	for (unsigned step = 0; step <= log->levels; step++) {
		struct delta delta = delta_at(log, step, old_length);

		mls_decode_into(decoder, delta.bytes, delta.len);
	}
	return decoder->failed ? -EBADMSG : 0;
}

static int
decode_op(struct mls_store *store, struct mls_decoder *decoder)
{
	uint64_t op = mls_decode(decoder, 1);
	uint64_t id = mls_decode(decoder, 8);
	struct mls_log *log = mls_store_log(store, id);

	if (decoder->failed) {
		return -EBADMSG;
	}
	if (!log) {
		return op == OP_CREATE ? decode_create(store, decoder, id) : -EBADMSG;
	}
	switch (op) {
	case OP_META:
		return decode_meta(log, decoder);
	case OP_APPEND:
		return decode_append(log, decoder);
	case OP_DELETE:
		mls_store_remove(store, log);
		mls_log_put(log);
		return 0;
	default:
		return -EBADMSG;
	}
}

int
mls_store_recover(struct mls_store *store, const void *bytes, size_t len)
{
	struct mls_decoder decoder = {.data = bytes, .left = len};
	int rc = 0;

	while (decoder.left > 0 && rc == 0) {
		rc = decode_op(store, &decoder);
	}
	return rc;
}
