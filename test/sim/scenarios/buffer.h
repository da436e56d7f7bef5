/* SPDX-License-Identifier: BSD-3-Clause */

/* The write buffer, and threads that stop polling. */

#ifndef SIM_SCENARIOS_BUFFER_H
#define SIM_SCENARIOS_BUFFER_H

/* clang-format off */
#define BUFFER_SCENARIOS(X)
/* clang-format on */

#endif
