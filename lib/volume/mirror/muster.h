/* SPDX-License-Identifier: BSD-3-Clause */

/* At open, once the newest commit is loaded: each member's state, and whether that will do. */

#ifndef MLS_VOLUME_MUSTER_H
#define MLS_VOLUME_MUSTER_H

#include "volume/mirror/examine.h"

/*
 * `findings`, by seat, has the commits that the members gave. Waits, and writes nothing. Returns
 * -ESTALE for a fork and, unless `allow_degraded`, -ENXIO if a member is missing or of no use.
 */
int mls_muster(struct mls_mirroring *mirroring, struct mls_findings *findings, bool allow_degraded,
	       struct mls_error *error);

#endif
