/* SPDX-License-Identifier: BSD-3-Clause */

/* A place in a host's buffer, which may have any shape. The caller stays within its length. */

#ifndef MLS_BLOCK_IOV_H
#define MLS_BLOCK_IOV_H

#include <sys/uio.h>

#include "base/util.h"

struct mls_cursor {
	const struct iovec *iov;
	size_t offset;
};

/* Takes up to `*len` bytes that lie together, and sets `*len` to how many. */
static inline uint8_t *
mls_cursor_next(struct mls_cursor *cursor, size_t *len)
{
	while (cursor->offset == cursor->iov->iov_len) {
		cursor->iov++;
		cursor->offset = 0;
	}
	*len = mls_min(*len, cursor->iov->iov_len - cursor->offset);
	cursor->offset += *len;
	return (uint8_t *)cursor->iov->iov_base + cursor->offset - *len;
}

/* Takes the next block if it lies in one piece; otherwise returns NULL and takes nothing. */
static inline uint8_t *
mls_cursor_block(struct mls_cursor *cursor)
{
	struct mls_cursor ahead = *cursor;
	size_t len = MLS_BLOCK_SIZE;
	uint8_t *block = mls_cursor_next(&ahead, &len);

	if (len < MLS_BLOCK_SIZE) {
		return NULL;
	}
	*cursor = ahead;
	return block;
}

/* Copies bytes out of the host's buffer, or with no `out` skips them. */
static inline void
mls_cursor_gather(struct mls_cursor *cursor, uint8_t *out, size_t len)
{
	for (size_t done = 0, now; done < len; done += now) {
		const uint8_t *from;

		now = len - done;
		from = mls_cursor_next(cursor, &now);
		if (out) {
			memcpy(out + done, from, now);
		}
	}
}

/* Copies bytes into the host's buffer, or with no `in` zeroes. */
static inline void
mls_cursor_scatter(struct mls_cursor *cursor, const uint8_t *in, size_t len)
{
	for (size_t done = 0, now; done < len; done += now) {
		uint8_t *to;

		now = len - done;
		to = mls_cursor_next(cursor, &now);
		if (in) {
			memcpy(to, in + done, now);
		} else {
			memset(to, 0, now);
		}
	}
}

#endif
