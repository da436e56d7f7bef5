/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the next data or the next hole. The search runs on the writer thread. */

#ifndef MLS_BLOCK_SEEK_H
#define MLS_BLOCK_SEEK_H

#include "l3_block/io/request.h"
#include "l3_block/order/order.h"

/* Zero it, and set `order`. */
struct mls_seeker {
	struct mls_order *order;
	/*
	 * The last run of data that a search went through, which holds while the order's count of
	 * unmaps is this. spdk_dd asks for the end of a run again before each read of it.
	 */
	uint64_t first;
	uint64_t end;
	uint64_t unmaps;
};

/* On the channel's thread. The request is an MLS_IO_SEEK_DATA or an MLS_IO_SEEK_HOLE. */
void mls_seek_start(struct mls_channel *channel, struct mls_io *io);

#endif
