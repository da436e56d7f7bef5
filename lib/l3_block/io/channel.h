/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening a channel. mls/io.h has its other calls, which check a request and choose its path. */

#ifndef MLS_BLOCK_CHANNEL_H
#define MLS_BLOCK_CHANNEL_H

#include "l3_block/io/request.h"

/* On the port's thread. Returns 0 or -ENOMEM. */
int mls_channel_create(const struct mls_channel_links *links, struct mls_port port,
		       struct mls_channel **channel);

#endif
