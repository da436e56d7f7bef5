/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume of the default geometry under the simulator's executor, and a host that keeps it busy.
 */

#ifndef SCALE_RIG_H
#define SCALE_RIG_H

#include <inttypes.h>

#include "support/volume.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

enum rig_base {
	/* The simulated device: a crash tears what is unflushed. */
	RIG_SIMULATED,
	/* A sparse file in memory, which is no part of this process's resident set. */
	RIG_FILE,
	/* The same, but it keeps metadata only: reads of data fail. */
	RIG_HOLLOW,
};

struct rig {
	struct sim_volume v;
	struct sim_rng rng;
	/* The size that hosts see. */
	uint64_t blocks;
	/* With rig_remember: the last write of each block, or 0. */
	uint32_t *stamps;
	uint32_t last_stamp;

	int file;
	bool killed;
	struct mls_range hollow;
};

/* What a host does, 32 requests at a time, until it has written so many blocks. */
struct load {
	uint64_t blocks;
	/* From block `first` on. Otherwise at random. */
	bool sequential;
	uint64_t first;
	/* It reads them instead. */
	bool reads;
	/* Random blocks are below this one, unless it is 0; and chosen by Zipf's law, with 0.99. */
	uint64_t end;
	bool zipf;
	/* The longest request, in blocks, up to 32; 0 is 1. */
	uint32_t longest;
	/* One request in so many is of this kind; 0 for none. */
	uint32_t flush_odds;
	uint32_t unmap_odds;
};

/* Formats a volume. `cache_mib` 0 is the default. */
struct rig *rig_start(enum rig_base base, uint64_t base_bytes, uint32_t cache_mib);
void rig_end(struct rig *rig);

/* Leaves the volume closed, as a killed process does. */
void rig_kill(struct rig *rig);
void rig_open(struct rig *rig);

/* Blocks read from the base, and written to it, since the start. */
uint64_t rig_blocks_read(const struct rig *rig);
uint64_t rig_blocks_written(const struct rig *rig);

/* Keeps `stamps` from now on, for rig_verify. */
void rig_remember(struct rig *rig);

/* These end the run if a request fails. Addresses and counts are in blocks. */
void rig_run(struct rig *rig, struct load load);
void rig_fill(struct rig *rig);
void rig_write(struct rig *rig, uint64_t block);
void rig_unmap(struct rig *rig, uint64_t block, uint64_t count);
void rig_flush(struct rig *rig);
/* The stamp that the block holds, or 0 if it is zeroes. */
uint32_t rig_read(struct rig *rig, uint64_t block);
void rig_verify(struct rig *rig);

#endif
