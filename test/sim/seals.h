/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Watches the engine's cipher, through the linker's --wrap. A (key, nonce) pair that seals twice,
 * in any volume or copy since seals_reset, ends the run.
 */

#ifndef SIM_SEALS_H
#define SIM_SEALS_H

#include <stdbool.h>

void seals_reset(void);

/* Every key that has sealed so far is old from now on. */
void seals_age_keys(void);

/* While set, sealing under an old key, or opening under one, ends the run. */
void seals_forbid_old_keys(bool sealing, bool opening);

#endif
