/* SPDX-License-Identifier: BSD-3-Clause */

/* SPDK trace points, in the group "bdev_mls". */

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
