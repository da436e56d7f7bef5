/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the sound copy of a block, and writing it over the others. */

#ifndef MLS_MIRROR_MEND_H
#define MLS_MIRROR_MEND_H

#include "device/mirror/mirror.h"

/* For so long after a bad read, a member is read only if no other can be. */
#define MLS_SHUN_NS (250 * MLS_MS)

/* As mls_copies.mend. */
void mls_mirror_mend(struct mls_copies *copies, struct mls_mending *mending);

/*
 * A block may be freed and used again while it is mended. So a change to it calls its repair off
 * or, if that has gone out, waits for it: this then returns true, and submits the request later.
 */
bool mls_repairs_hold(struct mls_mirror *mirror, struct mls_device_request *request);

/* Counts bad blocks of a member that should have had them. */
void mls_mirror_blame(struct mls_mirror *mirror, struct mls_seat *seat, unsigned blocks);

#endif
