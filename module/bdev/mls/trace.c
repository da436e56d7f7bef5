/* SPDX-License-Identifier: BSD-3-Clause */

#include "trace.h"

#include "spdk/util.h"

#define NUMBER(label)                                                                              \
	{                                                                                          \
		label, SPDK_TRACE_ARG_TYPE_INT, sizeof(uint64_t)                                   \
	}

static void
mls_trace_points(void)
{
	/* clang-format off */
	static const struct spdk_trace_tpoint_opts points[] = {
		{"MLS_IO_START", MLS_TRACE_IO_START, OWNER_TYPE_NONE, MLS_TRACE_OBJECT_IO, 1,
		 {NUMBER("type"), NUMBER("fua"), NUMBER("bytes")}},
		{"MLS_IO_DONE", MLS_TRACE_IO_DONE, OWNER_TYPE_NONE, MLS_TRACE_OBJECT_IO, 0,
		 {NUMBER("errno")}},
		{"MLS_BASE_START", MLS_TRACE_BASE_START, OWNER_TYPE_NONE, MLS_TRACE_OBJECT_BASE_IO, 1,
		 {NUMBER("op"), NUMBER("block"), NUMBER("count")}},
		{"MLS_BASE_DONE", MLS_TRACE_BASE_DONE, OWNER_TYPE_NONE, MLS_TRACE_OBJECT_BASE_IO, 0,
		 {NUMBER("errno")}},
	};
	/* clang-format on */

	spdk_trace_register_object(MLS_TRACE_OBJECT_IO, 'm');
	spdk_trace_register_object(MLS_TRACE_OBJECT_BASE_IO, 'M');
	spdk_trace_register_description_ext(points, SPDK_COUNTOF(points));
}

SPDK_TRACE_REGISTER_FN(mls_trace_points, "bdev_mls", MLS_TRACE_GROUP)
