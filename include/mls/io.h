/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading and writing a volume. A channel belongs to one thread; a volume takes any number. */

#ifndef MLS_IO_H
#define MLS_IO_H

#include <sys/uio.h>

#include "mls/volume.h"

struct mls_channel;

enum mls_io_type {
	MLS_IO_READ,
	MLS_IO_WRITE,
	/* The range reads as zeroes afterwards, so this serves for WRITE ZEROES too. */
	MLS_IO_UNMAP,
	/* Covers the whole volume; `offset` and `length` are ignored. */
	MLS_IO_FLUSH,
	/*
	 * These move `offset` up to the next byte that is in a mapped 4 KiB block, or in none; or
	 * to the volume's size. What cannot be looked up counts as mapped. `length` is ignored.
	 */
	MLS_IO_SEEK_DATA,
	MLS_IO_SEEK_HOLE,
};

struct mls_io {
	enum mls_io_type type;
	/* Commit a write or an unmap before acknowledging it. */
	bool fua;
	/* In bytes, both multiples of the volume's block size. The length has no other limit. */
	uint64_t offset;
	uint64_t length;
	/* Any shape, at least `length` bytes in all. Need not be fit for I/O. */
	const struct iovec *iov;
	int iovcnt;
	/*
	 * Called once, on the channel's thread, never inside mls_channel_submit. It may submit.
	 *
	 *   -EBADMSG  a block or its index failed its check; that block of the buffer is zeroes
	 *   -ENOSPC   a thin base is full; or in atomic mode, too much is unflushed
	 *   -EROFS    the volume is read-only, failed or fenced
	 *   -EINVAL   out of range or misaligned
	 *   -EIO      the base or the anchor failed
	 *   -ECANCELED  after mls_channel_cancel
	 *
	 * After a failed write or unmap, each 4 KiB block of the range is either old or new. A
	 * write may be acknowledged from the write buffer: if the base then refuses it, flushes
	 * fail.
	 */
	void (*done)(struct mls_io *io, int status);
	/* The engine's, while it has the request. Needs no initialising. */
	uint64_t engine[16];
};

/* On the port's thread, between open and close of the volume. Returns 0 or -ENOMEM. */
MLS_API int mls_channel_open(struct mls_volume *volume, struct mls_port port,
			     struct mls_channel **channel);

/*
 * Every request must have ended; this may be called from the last one's `done`. The port's queue is
 * free at once, and its thread when the poll under way, if any, has returned.
 */
MLS_API void mls_channel_close(struct mls_channel *channel);

/*
 * Has every request end soon, for a host that must close the channel with some in flight. The
 * engine touches none of their data buffers after this, and takes no new request.
 */
MLS_API void mls_channel_cancel(struct mls_channel *channel);

/* Takes any number of requests: those that find no buffer wait in order. */
MLS_API void mls_channel_submit(struct mls_channel *channel, struct mls_io *io);

#endif
