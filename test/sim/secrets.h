/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Watches the mappings that hold the engine's keys and stacks, through the linker's --wrap. One
 * that comes back unwiped ends the run. They are used again, since the kernel's work on fresh
 * ones would take half of a run's time; ASan's poison stands in for guard pages and for unmapping.
 */

#ifndef SIM_SECRETS_H
#define SIM_SECRETS_H

/* Every volume must be closed. */
void secrets_require_none(void);

#endif
