/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Each scenario draws all that it does from `rng`, and returns only if every promise held.
 *
 * A new scenario is a function, and a line in one of the lists in scenarios/. To crash at every
 * write, set `world->at_crash_point = recovery_at_every_point` and run any work.
 */

#ifndef SIM_SCENARIOS_H
#define SIM_SCENARIOS_H

#include "sim/scenarios/background.h"
#include "sim/scenarios/buffer.h"
#include "sim/scenarios/containment.h"
#include "sim/scenarios/core.h"
#include "sim/scenarios/exposure.h"
#include "sim/scenarios/mirror.h"
#include "sim/scenarios/placement.h"
#include "sim/scenarios/salvage.h"
#include "sim/scenarios/snapshots.h"
#include "sim/scenarios/speed.h"
#include "sim/scenarios/thin.h"
#include "support/rng.h"

/* X(name, what must hold) */
/* clang-format off */
#define SCENARIOS(X) \
	CORE_SCENARIOS(X) \
	CONTAINMENT_SCENARIOS(X) \
	EXPOSURE_SCENARIOS(X) \
	BACKGROUND_SCENARIOS(X) \
	SALVAGE_SCENARIOS(X) \
	SNAPSHOT_SCENARIOS(X) \
	MIRROR_SCENARIOS(X) \
	PLACEMENT_SCENARIOS(X) \
	SPEED_SCENARIOS(X) \
	THIN_SCENARIOS(X) \
	BUFFER_SCENARIOS(X)
/* clang-format on */

#define SCENARIO_DECLARE(name, text) void scenario_##name(struct sim_rng *rng);
SCENARIOS(SCENARIO_DECLARE)
#undef SCENARIO_DECLARE

#endif
