/* SPDX-License-Identifier: BSD-3-Clause */

/* Little-endian fields: at fixed places, appended to a buffer, and taken from untrusted bytes. */

#ifndef MLS_BASE_CODEC_H
#define MLS_BASE_CODEC_H

#include "base/util.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are copied as they are");

/* Loads and stores an unsigned field of 1 to 8 bytes. */
static inline uint64_t
mls_load(const void *field, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, field, size);
	return value;
}

static inline void
mls_store(void *field, size_t size, uint64_t value)
{
	memcpy(field, &value, size);
}

/* A growing buffer in secret memory. Zero it to start. Look at `failed` once, at the end. */
struct mls_encoder {
	uint8_t *data;
	size_t len;
	size_t capacity;
	bool failed;
};

void mls_encode_bytes(struct mls_encoder *encoder, const void *bytes, size_t len);
void mls_encode(struct mls_encoder *encoder, size_t size, uint64_t value);
/* Empties the buffer and wipes it, but keeps its memory. */
void mls_encoder_reset(struct mls_encoder *encoder);
void mls_encoder_free(struct mls_encoder *encoder);

/* Taking more than is left sets `failed`, and gives NULL or 0. */
struct mls_decoder {
	const uint8_t *data;
	size_t left;
	bool failed;
};

const uint8_t *mls_decode_bytes(struct mls_decoder *decoder, size_t len);
void mls_decode_into(struct mls_decoder *decoder, void *out, size_t len);
uint64_t mls_decode(struct mls_decoder *decoder, size_t size);

#endif
