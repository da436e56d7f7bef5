/* SPDX-License-Identifier: BSD-3-Clause */

/* Proving that all that is derived from the logical table agrees with it. Writes wait meanwhile. */

#ifndef MLS_BLOCK_CHECK_H
#define MLS_BLOCK_CHECK_H

#include "l3_block/maintain/maintenance.h"

/* Waits. Returns 0, or an errno and where the tables disagree. */
int mls_check_tables(struct mls_maintenance *maintenance, struct mls_error *error);

#endif
