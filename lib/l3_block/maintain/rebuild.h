/* SPDX-License-Identifier: BSD-3-Clause */

/* After damage, making the validity and reverse tables anew from the logical table. */

#ifndef MLS_BLOCK_REBUILD_H
#define MLS_BLOCK_REBUILD_H

#include "l3_block/maintain/maintenance.h"

/* For the maintenance fiber. Waits. If the volume is still rebuilding after 0, call it again. */
int mls_rebuild_tables(struct mls_maintenance *maintenance);

#endif
