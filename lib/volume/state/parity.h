/* SPDX-License-Identifier: BSD-3-Clause */

/* Parity at an open, and migration from format version 1, which has none. */

#ifndef MLS_VOLUME_PARITY_H
#define MLS_VOLUME_PARITY_H

#include "volume/state/state.h"

/* Gets the parity of the logs that will grow ready for that. Only reads. Waits. */
int mls_state_resume_parity(struct mls_volume_state *state, struct mls_error *error);

/*
 * Gives a version 1 volume a header of version 2, unless it is to stay as it is. For a volume that
 * has begun its epoch and does not serve yet. Its logs get their parity in the background. Waits.
 */
int mls_state_migrate(struct mls_volume_state *state);

#endif
