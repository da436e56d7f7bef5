/* SPDX-License-Identifier: BSD-3-Clause */

/* What a salvage gets out of a volume with too much damage. */

#ifndef SIM_SCENARIOS_SALVAGE_H
#define SIM_SCENARIOS_SALVAGE_H

/* clang-format off */
#define SALVAGE_SCENARIOS(X)
/* clang-format on */

#endif
