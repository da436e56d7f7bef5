/* SPDX-License-Identifier: BSD-3-Clause */

/* Hosts on several cores. Each request is told to the model, and each read is judged by it. */

#ifndef SIM_WORKLOAD_H
#define SIM_WORKLOAD_H

#include "sim/world.h"

#define WORKLOAD_MAX_DEPTH 48u

struct mix {
	unsigned requests;
	/* In flight at once, over all channels. */
	unsigned depth;
	/* Relative weights. */
	unsigned reads, writes, unmaps, flushes;
	/* One write or unmap in this many is forced; 0 for none. */
	unsigned fua_odds;
	/* The longest request, and the range that they fall in, in 4 KiB blocks. 0 spans it all. */
	uint64_t max_blocks;
	uint64_t first;
	uint64_t span;
	/* Nothing else is in flight with a flush, so the model knows exactly what it covers. */
	bool lone_flushes;
	/* Leaves out the last channel. */
	bool spares_last;
};

struct mix mix_random(struct world *world, unsigned requests);

/* Returns when every request has ended. */
void workload_run(struct world *world, struct mix mix);

/*
 * Starts the requests of `stuck` on the last channel, and stops polling its thread with some in
 * flight. `work` runs meanwhile, and must neither use that channel nor change what `stuck` does.
 */
void workload_run_stalled(struct world *world, struct mix stuck, void (*work)(struct world *world));

/* The same as workload_run, with a few random mixes and pauses between them. */
void workload_churn(struct world *world, unsigned requests);

/* One request, with no buffer or callback yet; and one for 4 KiB blocks. They return its status. */
int workload_submit(struct world *world, const struct mls_io *io);
int workload_request(struct world *world, enum mls_io_type type, uint64_t block, uint64_t count);

/* Writes every block in order. In atomic mode it flushes on the way. */
void workload_fill(struct world *world);

#endif
