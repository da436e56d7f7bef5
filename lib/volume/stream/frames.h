/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The bytes of a stream. It has a key of its own, derived from the user's and a random salt.
 *
 *   header   | magic (8) | version (4) | zero (4) | salt (32) |
 *   frames   | length (4) | body, sealed | tag (16) |
 *
 * A frame's nonce is its number, and its associated data the header and its length. So a frame
 * opens only in its own place of its own stream. The first body is a beginning, the last an end,
 * and those between are data:
 *
 *   beginning  | 1 | block size (4) | size (8) | time (8) | mark (44) | from (44) | name (64) |
 *   data       | 2 | count (2) | count x: first (8), blocks (4), mapped (1) | the mapped blocks |
 *   end        | 3 |
 */

#ifndef MLS_VOLUME_FRAMES_H
#define MLS_VOLUME_FRAMES_H

#include "l3_block/blocks.h"
#include "mls/stream.h"

#define MLS_STREAM_HEADER_SIZE 48u
#define MLS_FRAME_LENGTH_SIZE 4u
#define MLS_FRAME_BLOCKS 64u
#define MLS_FRAME_STRETCHES 256u
#define MLS_STRETCH_SIZE 13u
#define MLS_MAX_BODY                                                                               \
	(3u + MLS_FRAME_STRETCHES * MLS_STRETCH_SIZE + MLS_FRAME_BLOCKS * MLS_BLOCK_SIZE)
#define MLS_FRAME_OVERHEAD (MLS_FRAME_LENGTH_SIZE + MLS_TAG_SIZE)

enum mls_body_type {
	MLS_BODY_BEGINNING = 1,
	MLS_BODY_DATA,
	MLS_BODY_END,
};

/* It belongs in secret memory. */
struct mls_framing {
	struct mls_aead aead;
	/* The header, and the length of the frame in hand. */
	uint8_t associated[MLS_STREAM_HEADER_SIZE + MLS_FRAME_LENGTH_SIZE];
	uint64_t frames;
};

struct mls_beginning {
	uint32_t block_size;
	struct mls_snapshot_label label;
	/* The mark of the snapshot that it goes on from, or zeroes. */
	uint8_t from[MLS_SNAPSHOT_MARK_SIZE];
};

struct mls_data_body {
	uint32_t count;
	struct mls_stretch stretches[MLS_FRAME_STRETCHES];
};

/* In a fiber. Makes a new header. 0, -EIO or -ENOMEM. */
int mls_framing_create(struct mls_framing *framing, const uint8_t *key, uint8_t *header);
/* Whether some first bytes can be those of a stream. */
bool mls_framing_recognises(const uint8_t *header, size_t len);
/* 0, -ENODATA, -ENOTSUP or -ENOMEM. */
int mls_framing_open(struct mls_framing *framing, const uint8_t *key, const uint8_t *header,
		     struct mls_error *error);

/* Seals in place the next frame, whose body is there already. Returns the frame's size. */
size_t mls_frame_seal(struct mls_framing *framing, uint8_t *frame, size_t body_len);
/* Opens the next frame, from its body on. False if it is not that one. */
bool mls_frame_open(struct mls_framing *framing, const uint8_t *sealed, size_t body_len,
		    uint8_t *body);

/* These return the length: for data, that of what comes before the blocks. */
size_t mls_beginning_encode(const struct mls_beginning *beginning, uint8_t *body);
size_t mls_data_body_encode(const struct mls_data_body *data, uint8_t *body);

/* False if the body is not a beginning. */
bool mls_beginning_decode(struct mls_beginning *beginning, const uint8_t *body, size_t len);
/* Returns the blocks; or NULL unless the body is data whose stretches ascend in [first, end). */
const uint8_t *mls_data_body_decode(struct mls_data_body *data, const uint8_t *body, size_t len,
				    uint64_t first, uint64_t end);

/* For the figures that hosts see. */
void mls_stream_info_begin(struct mls_stream_info *info, const struct mls_beginning *beginning);
void mls_stream_info_add(struct mls_stream_info *info, const struct mls_data_body *data);

#endif
