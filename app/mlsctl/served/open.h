/* SPDX-License-Identifier: BSD-3-Clause */

/* What the table of volumes shares with the command `open`. */

#ifndef MLSCTL_SERVED_OPEN_H
#define MLSCTL_SERVED_OPEN_H

#include "../ctl.h"

/* The options of `open` that a line of the table may have too. */
#define TABLE_OPTIONS                                                                              \
	(OPT(UUID) | OPT(ANCHOR) | OPT(ANCHOR_INTERVAL_MS) | OPT(READ_ONLY) | OPT(CACHE_MIB) |     \
	 OPT(BASE_UNMAP) | OPT(DRIVER) | OPT(EPHEMERAL) | OPT(BLOCK_SIZE) | OPT(SPARE_PERCENT) |   \
	 OPT(CIPHER) | OPT(MIRROR) | OPT(ALLOW_DEGRADED))

/* Checks the name, and that the options go together. Returns 0 or -EINVAL. */
int open_check_options(const struct options *options, struct mls_error *error);

#endif
