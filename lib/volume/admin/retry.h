/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Telling damage from a passing fault, as far as anything can. A block counts as damaged only if it
 * fails in each of several rounds, over a second and a half, while the base reads the header right.
 * All calls wait.
 */

#ifndef MLS_VOLUME_RETRY_H
#define MLS_VOLUME_RETRY_H

#include "volume/state/state.h"

#define MLS_RETRY_ROUNDS 6u

/* The pause before a round. */
static inline uint64_t
mls_retry_delay_ns(unsigned round)
{
	return 25 * MLS_MS << round;
}

/* Returns 0 if a copy of the header reads as it should, else -EAGAIN; or -ENOMEM. */
int mls_probe_base(struct mls_volume_state *state);

/*
 * As mls_survey_next, but returns -EAGAIN if it met failures that the base's present state
 * explains. The survey can go on after that.
 */
int mls_survey_next_probed(struct mls_survey *survey, struct mls_volume_state *state,
			   struct mls_progress *progress);

#endif
