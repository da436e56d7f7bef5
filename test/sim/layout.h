/* SPDX-License-Identifier: BSD-3-Clause */

/* Where things lie on the base, so that tampering can aim. */

#ifndef SIM_LAYOUT_H
#define SIM_LAYOUT_H

#include "sim/world.h"
#include "volume/extents.h"

#define LAYOUT_ROLES (MLS_ROLE_DATA + 1)

/* For each role, the blocks in its extents that hold anything. */
struct layout {
	uint64_t *blocks[LAYOUT_ROLES];
	size_t counts[LAYOUT_ROLES];
};

/* Of an open volume. */
struct layout layout_of(const struct world *world);
/* Of the volume that a read-only open of the snapshot finds. */
struct layout layout_of_snapshot(struct world *world, const struct snapshot *snapshot);
void layout_free(struct layout *layout);

/* The role must have blocks. */
uint64_t layout_pick(const struct layout *layout, enum mls_role role, struct sim_rng *rng);
enum mls_role layout_pick_role(const struct layout *layout, struct sim_rng *rng);

/* Flips a bit of the block, or fills it or one of its sectors with zeroes or noise. */
void layout_damage(struct world *world, uint64_t block);

/* The same, and to all the parity of the block's log, so that it cannot be rebuilt. */
void layout_destroy(struct world *world, uint64_t block);

#endif
