/* SPDX-License-Identifier: BSD-3-Clause */

/* A base's limits on requests and bytes. Requests are served in turn, as by SPDK's QoS. */

#ifndef SIM_LIMIT_H
#define SIM_LIMIT_H

#include "mls/device.h"
#include "support/executor.h"

/* 0 is no limit. Either may be changed at any time. */
struct sim_limit {
	uint64_t iops;
	uint64_t mib_per_second;
	/* Unless it is 0, requests are let go in bunches, this far apart. */
	uint64_t slice_ns;
	uint64_t busy_until_ns;
};

/* Takes a request's turn, and returns how long it has to wait for that. */
static inline uint64_t
sim_limit_wait_ns(struct sim_limit *limit, uint64_t now, const struct mls_device_request *request)
{
	uint64_t for_request = limit->iops ? SIM_SECOND / limit->iops : 0;
	uint64_t for_bytes = limit->mib_per_second
				     ? request->count * SIM_SECOND / (256 * limit->mib_per_second)
				     : 0;

	if (request->op != MLS_DEVICE_READ && request->op != MLS_DEVICE_WRITE) {
		return 0;
	}
	limit->busy_until_ns = SIM_MAX(limit->busy_until_ns, now) + SIM_MAX(for_request, for_bytes);
	return limit->busy_until_ns - now +
	       (limit->slice_ns ? limit->slice_ns - limit->busy_until_ns % limit->slice_ns : 0);
}

#endif
