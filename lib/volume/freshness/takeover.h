/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An open's dealings with the anchor, all before its first write to the base.
 *
 * A volume is marked as anchored only after the anchor holds it, and the anchor only ever names a
 * commit that is durable. So no crash can leave the two in a state that looks like an attack.
 *
 * A read that finds an anchor empty proves nothing: a TPM does not authenticate that answer, and a
 * file is missing when its file system is not mounted. Only a swap from nothing is taken as proof.
 * So an open that will not fill an empty anchor is refused.
 */

#ifndef MLS_VOLUME_TAKEOVER_H
#define MLS_VOLUME_TAKEOVER_H

#include "volume/freshness/anchoring.h"

/* Refuses to format a blank base whose anchor holds a volume. Waits. */
int mls_anchor_before_format(struct mls_anchoring *anchoring, struct mls_error *error);

/*
 * Checks the volume against its anchor and, unless it is read-only, takes the anchor over for the
 * epoch that has been drawn. For that its last commit must be durable. Waits.
 */
int mls_anchor_take_over(struct mls_anchoring *anchoring, struct mls_error *error);

#endif
