/* SPDX-License-Identifier: BSD-3-Clause */

/* Background work rides out a base that fails or lies for a while. */

#ifndef SIM_SCENARIOS_BACKGROUND_H
#define SIM_SCENARIOS_BACKGROUND_H

/* clang-format off */
#define BACKGROUND_SCENARIOS(X)
/* clang-format on */

#endif
