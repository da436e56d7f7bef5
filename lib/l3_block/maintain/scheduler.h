/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The maintenance fiber, which decides what is most urgent and does it. A dead block is found at no
 * cost when compaction drops its record; looking it up is kept for when space is short.
 */

#ifndef MLS_BLOCK_SCHEDULER_H
#define MLS_BLOCK_SCHEDULER_H

#include "l3_block/maintain/maintenance.h"

/* It takes the struct mls_maintenance. */
void mls_maintenance_main(void *maintenance);

/* Whether there is urgent work, after a put. */
bool mls_maintenance_is_due(const struct mls_maintenance *maintenance);

/* How much of the logical table the cache can hold, from 0 to 1. */
double mls_maintenance_cached_share(const struct mls_maintenance *maintenance);

#endif
