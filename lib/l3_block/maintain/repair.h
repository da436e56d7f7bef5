/* SPDX-License-Identifier: BSD-3-Clause */

/* Moving the logs that have a bad block or lack parity (l1_logstore/move.h), one at a time. */

#ifndef MLS_BLOCK_REPAIR_H
#define MLS_BLOCK_REPAIR_H

#include "l3_block/maintain/maintenance.h"

/* The fiber that does so unasked. It takes the struct mls_maintenance, and ends with a close. */
void mls_repair_main(void *maintenance);

/* As mls_blocks_repair_log. */
int mls_repair_log(struct mls_maintenance *maintenance, uint64_t id);

#endif
