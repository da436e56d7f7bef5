/* SPDX-License-Identifier: BSD-3-Clause */

/* Windows of 64 KiB on the base, and volumes whose logs are long enough to need their parity. */

#ifndef SIM_WINDOW_H
#define SIM_WINDOW_H

#include "sim/world.h"
#include "volume/format/geometry.h"

/* A window starts in the middle of a block, and so touches one more than it is long. */
#define WINDOW_BLOCKS 17u

/* As setup_random, but tables and WALs have several blocks in each column of their parity. */
struct setup setup_long_logs(struct sim_rng *rng);

/* Fills 64 KiB from within block `first` with noise or zeroes, or has the base fail to read it. */
void window_destroy(struct world *world, uint64_t first);

/* The first block of a window that lies between the headers and a region's data. */
uint64_t window_pick(const struct mls_geometry *geometry, struct sim_rng *rng);

/* Of an open volume. */
const struct mls_geometry *world_geometry(const struct world *world);
struct mls_redundancy world_redundancy(const struct world *world);

/* Takes up a base that is so many blocks larger. */
void world_grow_by(struct world *world, uint64_t blocks);

#endif
