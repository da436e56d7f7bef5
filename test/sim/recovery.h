/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Crash cases. At a crash point the base and the anchor are copied as a crash would leave them, and
 * the copy is opened and judged while the world itself stands still; then the world goes on.
 */

#ifndef SIM_RECOVERY_H
#define SIM_RECOVERY_H

#include "sim/world.h"

/* One case. */
void recovery_try(struct world *world, enum sim_loss loss);

/* Values for world.at_crash_point: two cases at every point, and one at about every eighth. */
void recovery_at_every_point(struct world *world);
void recovery_at_random_points(struct world *world);

/* The world itself loses the power, and goes on from what it recovers. */
void recovery_crash(struct world *world, enum sim_loss loss);

/* The same, at a random crash point in `work`, with requests in flight. */
void recovery_crash_during(struct world *world, void (*work)(struct world *world));

/* Closes and opens the world, which goes on. */
void recovery_reopen(struct world *world);
void recovery_reopen_in(struct world *world, enum mls_sync_mode mode);

#endif
