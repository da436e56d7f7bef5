/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * On a thin base these take storage for the headers, the journal and the first logs, so that
 * commits go on when the pool is full. On any other they do nothing. All wait.
 */

#ifndef MLS_VOLUME_PROVISION_H
#define MLS_VOLUME_PROVISION_H

#include "volume/state/state.h"

/* While the journal and the headers are blank. 0 or -ENOSPC. */
int mls_state_provision_format(struct mls_volume_state *state);

/* Before the first write of an open. 0 or -ENOMEM. */
int mls_state_provision_open(struct mls_volume_state *state);

/* Before the change of header. 0 or -ENOSPC, which changes nothing. */
int mls_state_provision_growth(struct mls_volume_state *state, const struct mls_geometry *grown,
			       struct mls_error *error);

#endif
