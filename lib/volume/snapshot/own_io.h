/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that a fiber of the writer thread makes of its own volume, as a host would. */

#ifndef MLS_VOLUME_OWN_IO_H
#define MLS_VOLUME_OWN_IO_H

#include "volume/state/state.h"

#define MLS_OWN_REQUESTS 256u

struct mls_own_request {
	struct mls_io io;
	struct iovec iov;
	struct mls_own_io *owner;
};

/* Zero it to start. */
struct mls_own_io {
	struct mls_channel *channel;
	/* Each change is committed, since atomic mode holds only so many that are not. */
	bool commits;
	struct mls_event idle;
	unsigned used;
	unsigned pending;
	int status;
	struct mls_own_request requests[MLS_OWN_REQUESTS];
};

/* To a snapshot or to MLS_LIVE. 0 or -ENOMEM. */
int mls_own_io_open(struct mls_own_io *own, const struct mls_volume_state *state,
		    uint64_t snapshot);
/* Nothing may be under way. It need not have been opened. */
void mls_own_io_close(struct mls_own_io *own);

/* Starts a request, in no order with the others. `buffer` must last until the wait. May wait. */
void mls_own_io_start(struct mls_own_io *own, enum mls_io_type type, uint64_t first,
		      uint64_t blocks, const void *buffer);
/* Waits for all, and returns the first failure since the last such call. */
int mls_own_io_wait(struct mls_own_io *own);

#endif
