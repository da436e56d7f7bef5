/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Hosts' I/O on one core, in lanes that each keep one request in flight. A lane changes its own
 * range, and knows what that must hold; it reads the others' too, where a sector must be whole.
 */

#ifndef TSAN_LOAD_H
#define TSAN_LOAD_H

#include "mls/io.h"
#include "support/rng.h"
#include "tsan/host.h"

#define LOAD_CORES 3u
#define LOAD_LANES 4u
#define LOAD_MAX_BYTES (40 * MLS_BLOCK_SIZE)

enum load_mode {
	LOAD_MIXED,
	LOAD_READS,
	LOAD_STOP,
};

/* What the cores share. They use it with relaxed atomics, which order nothing for the engine. */
struct load {
	struct mls_volume *volume;
	uint32_t sector_size;
	uint64_t lane_sectors;
	/* For each sector, the number of the write that it holds, or 0. */
	uint32_t *versions;
	_Atomic enum load_mode mode;
	_Atomic uint64_t requests;
	atomic_uint running;
};

struct load_lane {
	struct mls_io io;
	struct iovec iov;
	struct load_core *core;
	uint64_t first;
	uint32_t writes;
	uint64_t words[LOAD_MAX_BYTES / 8];
};

struct load_core {
	struct host_core host;
	struct load *load;
	struct sim_rng rng;
	struct mls_task start;
	struct mls_channel *channel;
	unsigned busy;
	/* Requests until the channel is closed and opened anew. */
	unsigned lifetime;
	struct load_lane lanes[LOAD_LANES];
};

/* The core goes on until LOAD_STOP, and then takes itself out of `load->running`. */
void load_start(struct load_core *core, struct load *load, unsigned number, uint64_t seed);

#endif
