/* SPDX-License-Identifier: BSD-3-Clause */

/* A base that changes the buffers it was given, or refuses a copy of the header or journal. */

#ifndef SIM_SCENARIOS_EXPOSURE_H
#define SIM_SCENARIOS_EXPOSURE_H

/* clang-format off */
#define EXPOSURE_SCENARIOS(X)
/* clang-format on */

#endif
