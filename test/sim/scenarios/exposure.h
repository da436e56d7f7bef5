/* SPDX-License-Identifier: BSD-3-Clause */

/* A base that changes the buffers it was given, or refuses a copy of the header or journal. */

#ifndef SIM_SCENARIOS_EXPOSURE_H
#define SIM_SCENARIOS_EXPOSURE_H

/* clang-format off */
#define EXPOSURE_SCENARIOS(X) \
	X(exposed_buffers, "a base that changes I/O buffers at any time has no effect on any work") \
	X(refusing_roots, "a header or journal copy that refuses writes stops nothing, and never opens stale") \
	X(crash_lost_root, "a crash at each write of a header change, and then 64 KiB or the first MiB lost") \
	X(foreign_header, "the volume opens whatever lies in the first MiB, or over header B")
/* clang-format on */

#endif
