/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests to chosen members, for a fiber on the writer thread. Buffers are private memory. */

#ifndef MLS_MIRROR_TRANSFER_H
#define MLS_MIRROR_TRANSFER_H

#include "device/mirror/mirror.h"

/* Requests that are waited for together. Zero it. */
struct mls_transfers {
	unsigned pending;
	struct mls_event ended;
};

struct mls_transfer {
	/* The caller sets `op`, `block`, `count` and `buf`. */
	struct mls_device_request request;
	struct mls_seat *seat;
	int status;
};

/* It fails if the member is missing, or ends before the range does. */
void mls_transfer_start(struct mls_mirror *mirror, struct mls_transfers *transfers,
			struct mls_transfer *transfer);
void mls_transfers_wait(struct mls_transfers *transfers);

/* One of those, and its status. A flush that the member does not offer succeeds. */
int mls_mirror_transfer(struct mls_mirror *mirror, struct mls_seat *seat,
			struct mls_device_request request);

/* Takes each block from the member whose copy ranks highest. */
int mls_mirror_read_roots(struct mls_mirror *mirror, const struct mls_device_request *request);

#endif
