/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/codec.h"

#include "base/secret.h"

static bool
grow(struct mls_encoder *encoder, size_t needed)
{
	size_t capacity = mls_max(2 * needed, MLS_BLOCK_SIZE);
	uint8_t *data = mls_secret_alloc(capacity);

	if (!data) {
		return false;
	}
	if (encoder->data) {
		memcpy(data, encoder->data, encoder->len);
	}
	mls_secret_free(encoder->data, encoder->capacity);
	encoder->data = data;
	encoder->capacity = capacity;
	return true;
}

void
mls_encode_bytes(struct mls_encoder *encoder, const void *bytes, size_t len)
{
	if (len == 0 || encoder->failed) {
		return;
	}
	if (encoder->len + len > encoder->capacity && !grow(encoder, encoder->len + len)) {
		encoder->failed = true;
		return;
	}
	memcpy(encoder->data + encoder->len, bytes, len);
	encoder->len += len;
}

void
mls_encode(struct mls_encoder *encoder, size_t size, uint64_t value)
{
	mls_encode_bytes(encoder, &value, size);
}

void
mls_encoder_reset(struct mls_encoder *encoder)
{
	if (encoder->data) {
		mls_wipe(encoder->data, encoder->len);
	}
	encoder->len = 0;
	encoder->failed = false;
}

void
mls_encoder_free(struct mls_encoder *encoder)
{
	mls_secret_free(encoder->data, encoder->capacity);
	*encoder = (struct mls_encoder){0};
}

const uint8_t *
mls_decode_bytes(struct mls_decoder *decoder, size_t len)
{
	const uint8_t *bytes = decoder->data;

	if (decoder->failed || len > decoder->left) {
		decoder->failed = true;
		return NULL;
	}
	decoder->data += len;
	decoder->left -= len;
	return bytes;
}

void
mls_decode_into(struct mls_decoder *decoder, void *out, size_t len)
{
	const uint8_t *bytes = mls_decode_bytes(decoder, len);

	if (bytes) {
		memcpy(out, bytes, len);
	} else {
		memset(out, 0, len);
	}
}

uint64_t
mls_decode(struct mls_decoder *decoder, size_t size)
{
	uint64_t value = 0;

	mls_decode_into(decoder, &value, size);
	return value;
}
