/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/stream/frames.h"

#include "base/secret.h"
#include "volume/snapshot/snapshots.h"

#define MAGIC "MLS_SEND"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)

enum {
	AT_VERSION = MAGIC_SIZE,
	AT_ZERO = AT_VERSION + 4,
	AT_SALT = AT_ZERO + 4,
	SALT_SIZE = MLS_STREAM_HEADER_SIZE - AT_SALT,
};

enum {
	AT_BLOCK_SIZE = 1,
	AT_SIZE = AT_BLOCK_SIZE + 4,
	AT_TIME = AT_SIZE + 8,
	AT_MARK = AT_TIME + 8,
	AT_FROM = AT_MARK + MLS_SNAPSHOT_MARK_SIZE,
	AT_NAME = AT_FROM + MLS_SNAPSHOT_MARK_SIZE,
	BEGINNING_SIZE = AT_NAME + MLS_SNAPSHOT_NAME_SIZE,
};

_Static_assert(SALT_SIZE == MLS_CONTEXT_MAX && BEGINNING_SIZE == 173 &&
		       MLS_STREAM_START_SIZE ==
			       MLS_STREAM_HEADER_SIZE + MLS_FRAME_OVERHEAD + BEGINNING_SIZE,
	       "the format of a stream");

/* The salt of the derivation is no volume's UUID, which a stream does not show. */
static int
derive_key(struct mls_framing *framing, const uint8_t *key, const uint8_t *header)
{
	static const uint8_t no_uuid[MLS_UUID_SIZE];
	uint8_t derived[MLS_KEY_SIZE];
	int rc = mls_derive(derived, key, no_uuid, "stream", header + AT_SALT, SALT_SIZE);

	if (rc == 0) {
		mls_aead_init(&framing->aead, derived);
		memcpy(framing->associated, header, MLS_STREAM_HEADER_SIZE);
		framing->frames = 0;
	}
	mls_wipe(derived, sizeof(derived));
	return rc;
}

int
mls_framing_create(struct mls_framing *framing, const uint8_t *key, uint8_t *header)
{
	int rc = mls_random(header + AT_SALT, SALT_SIZE);

	memcpy(header, MAGIC, MAGIC_SIZE);
	mls_store(header + AT_VERSION, 4, MLS_STREAM_VERSION);
	mls_store(header + AT_ZERO, 4, 0);
	return rc != 0 ? rc : derive_key(framing, key, header);
}

bool
mls_framing_recognises(const uint8_t *header, size_t len)
{
	return memcmp(header, MAGIC, mls_min(len, MAGIC_SIZE)) == 0;
}

int
mls_framing_open(struct mls_framing *framing, const uint8_t *key, const uint8_t *header,
		 struct mls_error *error)
{
	const uint64_t version = mls_load(header + AT_VERSION, 4);

	if (!mls_framing_recognises(header, MLS_STREAM_HEADER_SIZE)) {
		return mls_error_set(
			error, -ENODATA,
			"the input is not a stream from `send`, or its start was changed");
	}
	if (version != MLS_STREAM_VERSION) {
		return mls_error_set(
			error, -ENOTSUP,
			"the stream has version %" PRIu64
			", and this release reads %u: it is from a later release, or was "
			"changed",
			version, MLS_STREAM_VERSION);
	}
	if (derive_key(framing, key, header) != 0) {
		return mls_error_set(error, -ENOMEM, "there is too little memory to derive a key");
	}
	return 0;
}

static struct mls_aead_binding
bind_next(struct mls_framing *framing, size_t body_len, uint8_t *nonce)
{
	memset(nonce, 0, MLS_NONCE_SIZE);
	mls_store(nonce, 8, framing->frames++);
	mls_store(framing->associated + MLS_STREAM_HEADER_SIZE, MLS_FRAME_LENGTH_SIZE, body_len);
	return (struct mls_aead_binding){nonce, framing->associated, sizeof(framing->associated)};
}

size_t
mls_frame_seal(struct mls_framing *framing, uint8_t *frame, size_t body_len)
{
	uint8_t *body = frame + MLS_FRAME_LENGTH_SIZE;
	uint8_t nonce[MLS_NONCE_SIZE];
	const struct mls_aead_binding binding = bind_next(framing, body_len, nonce);

	mls_store(frame, MLS_FRAME_LENGTH_SIZE, body_len);
	mls_aead_seal(&framing->aead, &binding, body, body, body_len, body + body_len);
	return body_len + MLS_FRAME_OVERHEAD;
}

bool
mls_frame_open(struct mls_framing *framing, const uint8_t *sealed, size_t body_len, uint8_t *body)
{
	uint8_t nonce[MLS_NONCE_SIZE];
	const struct mls_aead_binding binding = bind_next(framing, body_len, nonce);

	return mls_aead_open(&framing->aead, &binding, body, sealed, body_len, sealed + body_len);
}

size_t
mls_beginning_encode(const struct mls_beginning *beginning, uint8_t *body)
{
	const struct mls_snapshot_label *label = &beginning->label;

	body[0] = MLS_BODY_BEGINNING;
	mls_store(body + AT_BLOCK_SIZE, 4, beginning->block_size);
	mls_store(body + AT_SIZE, 8, label->size);
	mls_store(body + AT_TIME, 8, label->time);
	memcpy(body + AT_MARK, label->mark, sizeof(label->mark));
	memcpy(body + AT_FROM, beginning->from, sizeof(beginning->from));
	memcpy(body + AT_NAME, label->name, sizeof(label->name));
	return BEGINNING_SIZE;
}

bool
mls_beginning_decode(struct mls_beginning *beginning, const uint8_t *body, size_t len)
{
	struct mls_snapshot_label *label = &beginning->label;

	if (len != BEGINNING_SIZE || body[0] != MLS_BODY_BEGINNING || body[len - 1] != 0) {
		return false;
	}
	beginning->block_size = mls_load(body + AT_BLOCK_SIZE, 4);
	label->size = mls_load(body + AT_SIZE, 8);
	label->time = mls_load(body + AT_TIME, 8);
	memcpy(label->mark, body + AT_MARK, sizeof(label->mark));
	memcpy(beginning->from, body + AT_FROM, sizeof(beginning->from));
	memcpy(label->name, body + AT_NAME, sizeof(label->name));
	return label->size > 0 && label->size <= MLS_MAX_BASE_BYTES / MLS_BLOCK_SIZE &&
	       !mls_is_zero(label->mark, sizeof(label->mark)) &&
	       mls_snapshot_name_check(label->name, NULL) == 0;
}

size_t
mls_data_body_encode(const struct mls_data_body *data, uint8_t *body)
{
	uint8_t *at = body + 3;

	body[0] = MLS_BODY_DATA;
	mls_store(body + 1, 2, data->count);
	for (uint32_t i = 0; i < data->count; i++, at += MLS_STRETCH_SIZE) {
		mls_store(at, 8, data->stretches[i].first);
		mls_store(at + 8, 4, data->stretches[i].blocks);
		at[12] = data->stretches[i].mapped;
	}
	return at - body;
}

const uint8_t *
mls_data_body_decode(struct mls_data_body *data, const uint8_t *body, size_t len, uint64_t first,
		     uint64_t end)
{
	struct mls_decoder decoder = {.data = body, .left = len};
	uint64_t mapped = 0;

	if (mls_decode(&decoder, 1) != MLS_BODY_DATA) {
		return NULL;
	}
	data->count = mls_decode(&decoder, 2);
	if (data->count == 0 || data->count > MLS_FRAME_STRETCHES) {
		return NULL;
	}
	for (struct mls_stretch *stretch = data->stretches; stretch < data->stretches + data->count;
	     stretch++) {
		uint64_t kind;

		stretch->first = mls_decode(&decoder, 8);
		stretch->blocks = mls_decode(&decoder, 4);
		kind = mls_decode(&decoder, 1);
		if (decoder.failed || kind > 1 || stretch->first < first || stretch->first >= end ||
		    stretch->blocks == 0 || stretch->blocks > end - stretch->first) {
			return NULL;
		}
		stretch->mapped = kind;
		mapped += kind * stretch->blocks;
		first = stretch->first + stretch->blocks;
	}
	return decoder.left == mls_bytes(mapped) ? body + len - decoder.left : NULL;
}

void
mls_stream_info_begin(struct mls_stream_info *info, const struct mls_beginning *beginning)
{
	memcpy(info->snapshot, beginning->label.name, sizeof(info->snapshot));
	mls_snapshot_receipt(beginning->label.mark, info->receipt);
	info->incremental = !mls_is_zero(beginning->from, sizeof(beginning->from));
	info->block_size = beginning->block_size;
	info->size_bytes = mls_bytes(beginning->label.size);
}

void
mls_stream_info_add(struct mls_stream_info *info, const struct mls_data_body *data)
{
	for (uint32_t i = 0; i < data->count; i++) {
		const struct mls_stretch *stretch = &data->stretches[i];

		*(stretch->mapped ? &info->data_bytes : &info->unmapped_bytes) +=
			mls_bytes(stretch->blocks);
		info->position = mls_bytes(stretch->first + stretch->blocks);
	}
}
