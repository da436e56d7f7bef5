/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the copies of the volume header without a key, so without authenticating them. */

#ifndef MLSCTL_HEADER_H
#define MLSCTL_HEADER_H

#include "ctl.h"

/* A, B, and the spare, which is zeroes unless a change was cut short or a copy refuses writes. */
#define HEADER_COPIES 3
#define HEADER_SPARE 2

struct header {
	uint64_t offset;
	/* The result of mls_header_inspect, or -EIO if the block could not be read. */
	int status;
	struct mls_info info;
	struct mls_slot_info slots[MLS_KEY_SLOTS];
	struct mls_error error;
	uint8_t block[MLS_BLOCK_SIZE];
};

/* Fills HEADER_COPIES elements of `copies` from the open image. */
void headers_read(struct ctl *ctl, struct header *copies);

/* The same from any descriptor. */
void headers_read_fd(int fd, struct header *copies);

/* Whether any copy looks like a header, even a damaged one. */
bool headers_present(const struct header *copies);

/* Points `*info` at the valid copy with the highest generation. Fails if none is valid. */
int headers_newest(struct ctl *ctl, const struct header *copies, const struct mls_info **info);

#endif
