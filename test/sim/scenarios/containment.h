/* SPDX-License-Identifier: BSD-3-Clause */

/* Damage to the base stays small. */

#ifndef SIM_SCENARIOS_CONTAINMENT_H
#define SIM_SCENARIOS_CONTAINMENT_H

/* clang-format off */
#define CONTAINMENT_SCENARIOS(X)
/* clang-format on */

#endif
