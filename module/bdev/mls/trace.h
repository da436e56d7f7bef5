/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * SPDK trace points, in the group "bdev_mls": enable it with `-e bdev_mls`, or with the RPC
 * trace_enable_tpoint_group. They record neither data nor logical addresses.
 *
 *   MLS_IO_START    A host's request enters the engine: `type` (0 read, 1 write, 2 unmap,
 *                   3 flush), `fua` and `bytes`.
 *   MLS_IO_DONE     It ends: `errno`.
 *   MLS_BASE_START  The engine asks the base: `op` (0 read, 1 write, 2 flush, 3 unmap), and
 *                   `block` and `count` in units of 4 KiB.
 *   MLS_BASE_DONE   The base answers: `errno`.
 */

#ifndef VBDEV_MLS_TRACE_H
#define VBDEV_MLS_TRACE_H

#include "spdk/trace.h"

/* SPDK hands out no numbers to other modules. These are ones that its own leave free. */
#define MLS_TRACE_GROUP 0x7
#define MLS_TRACE_OBJECT_IO 0xe0
#define MLS_TRACE_OBJECT_BASE_IO 0xe1

#define MLS_TRACE_IO_START SPDK_TPOINT_ID(MLS_TRACE_GROUP, 0)
#define MLS_TRACE_IO_DONE SPDK_TPOINT_ID(MLS_TRACE_GROUP, 1)
#define MLS_TRACE_BASE_START SPDK_TPOINT_ID(MLS_TRACE_GROUP, 2)
#define MLS_TRACE_BASE_DONE SPDK_TPOINT_ID(MLS_TRACE_GROUP, 3)

#endif
