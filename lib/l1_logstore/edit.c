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
 *   5 parity   the extents of the log's ring, as in create, in place of any others; none drops it
 *   6 head     the ring's head (1), for the log's present length
 */

#include "l1_logstore/table.h"

enum op {
	OP_CREATE = 1,
	OP_META,
	OP_APPEND,
	OP_DELETE,
	OP_PARITY,
	OP_HEAD,
};

#define OP_BYTES (1u + 8u)

_Static_assert(MLS_PARITY_SNAPSHOT_BYTES == OP_BYTES + 4 + OP_BYTES + 1, "parity and head");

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

uint64_t
mls_store_snapshot_size(const struct mls_store *store)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];
		const bool has_tail = mls_bucket_grows(log->bucket) && log->capacity > 0;

		bytes += mls_store_snapshot_bytes(log->fanout, log->capacity) + log->meta_len +
			 (has_tail ? MLS_BLOCK_SIZE : log->length % MLS_BLOCK_SIZE) +
			 (log->parity.present ? MLS_PARITY_SNAPSHOT_BYTES : 0) +
			 (uint64_t)(log->extents.count + log->parity.ring.count) * MLS_EXTENT_BYTES;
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
encode_extents(struct mls_encoder *encoder, const struct mls_extent *list, uint32_t count)
{
	mls_encode(encoder, 4, count);
	for (uint32_t i = 0; i < count; i++) {
		mls_encode(encoder, 8, list[i].start);
		mls_encode(encoder, 4, list[i].blocks);
	}
}

static void
encode_parity(struct mls_encoder *encoder, const struct mls_log *log, bool whole)
{
	const struct mls_parity *parity = &log->parity;

	if (whole ? parity->present : log->parity_changed) {
		encode_op(encoder, OP_PARITY, log);
		encode_extents(encoder, parity->ring.list,
			       parity->present ? parity->ring.count : 0);
	}
	if (parity->present && parity->written.end > (whole ? 0 : parity->journalled.end)) {
		encode_op(encoder, OP_HEAD, log);
		mls_encode(encoder, 1, parity->written.head);
	}
}

static void
encode_log(struct mls_encoder *encoder, const struct mls_log *log, bool whole)
{
	uint64_t old_length = whole ? 0 : log->journalled_length;

	if (whole) {
		encode_op(encoder, OP_CREATE, log);
		mls_encode(encoder, 4, log->bucket);
		mls_encode(encoder, 1, log->copies);
		encode_extents(encoder, log->extents.list, log->extents.count);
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
	encode_parity(encoder, log, whole);
}

void
mls_store_encode_edit(const struct mls_store *store, struct mls_encoder *encoder)
{
	const struct mls_log *log;

	for (log = store->deleted; log; log = log->next_deleted) {
		/* One with no id only holds the chunks of parity that was dropped. */
		if (log->id != 0) {
			encode_op(encoder, OP_DELETE, log);
		}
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

/* The caller frees the list, also after a failure. */
static int
decode_extents(struct mls_store *store, struct mls_decoder *decoder, struct mls_extents *extents)
{
	uint32_t count = mls_decode(decoder, 4);

	*extents = (struct mls_extents){0};
	if (decoder->failed || count > decoder->left / MLS_EXTENT_BYTES) {
		return -EBADMSG;
	}
	extents->list = calloc((size_t)count + 1, sizeof(*extents->list));
	if (!extents->list) {
		return -ENOMEM;
	}
	for (; extents->count < count; extents->count++) {
		struct mls_extent *extent = &extents->list[extents->count];

		extent->start = mls_decode(decoder, 8);
		extent->blocks = mls_decode(decoder, 4);
		if (!mls_chunks_claim(&store->chunks, extent)) {
			return -EBADMSG;
		}
	}
	mls_extents_number(extents);
	return 0;
}

static int
decode_create(struct mls_store *store, struct mls_decoder *decoder, uint64_t id)
{
	uint32_t bucket = mls_decode(decoder, 4);
	unsigned copies = mls_decode(decoder, 1);
	struct mls_extents extents;
	struct mls_log *log = NULL;
	int rc;

	if (id == 0 || id > INT64_MAX || copies < 1 || copies > 2) {
		return -EBADMSG;
	}
	rc = decode_extents(store, decoder, &extents);
	if (rc == 0) {
		rc = mls_store_reserve(store, 1);
	}
	if (rc == 0) {
		log = mls_log_new(store->fanout, copies, &extents, 0);
	}
	free(extents.list);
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
decode_parity(struct mls_log *log, struct mls_decoder *decoder)
{
	struct mls_store *store = log->store;
	struct mls_parity *parity = &log->parity;
	int rc;

	store->table_blocks -= parity->ring.blocks;
	mls_chunks_release(&store->chunks, &parity->ring);
	parity->written = parity->journalled = (struct mls_ring_state){0};
	rc = decode_extents(store, decoder, &parity->ring);
	parity->present = parity->ring.blocks > 0;
	store->table_blocks += parity->ring.blocks;
	return rc == 0 && parity->ring.blocks > MLS_MAX_RING_BLOCKS ? -EBADMSG : rc;
}

static int
decode_head(struct mls_log *log, struct mls_decoder *decoder)
{
	struct mls_parity *parity = &log->parity;

	parity->written.head = mls_decode(decoder, 1);
	parity->written.end = mls_log_end(log);
	parity->journalled = parity->written;
	return parity->written.head > 0 && parity->written.head <= parity->ring.blocks ? 0
										       : -EBADMSG;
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
	case OP_PARITY:
		return decode_parity(log, decoder);
	case OP_HEAD:
		return decode_head(log, decoder);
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
	for (size_t i = 0; i < store->log_count && rc == 0; i++) {
		const struct mls_log *log = store->logs[i];

		if (log->parity.present && (mls_parity_is_behind(log) ||
					    log->parity.ring.blocks < mls_log_ring_needed(log))) {
			rc = -EBADMSG;
		}
	}
	return rc;
}
