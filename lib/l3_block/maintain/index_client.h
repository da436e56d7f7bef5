/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the index asks of L3: to free the dead blocks that it finds, and to make room for its logs.
 */

#ifndef MLS_BLOCK_INDEX_CLIENT_H
#define MLS_BLOCK_INDEX_CLIENT_H

#include "l3_block/maintain/maintenance.h"

struct mls_index_client mls_maintenance_index_client(struct mls_maintenance *maintenance);

#endif
