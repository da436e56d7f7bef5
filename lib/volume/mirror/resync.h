/* SPDX-License-Identifier: BSD-3-Clause */

/* Bringing members up to date, and comparing those that are in doubt. */

#ifndef MLS_VOLUME_RESYNC_H
#define MLS_VOLUME_RESYNC_H

#include "volume/mirror/membership.h"

/* The fiber that does so. It takes the struct mls_mirroring. */
void mls_resync_main(void *mirroring);

#endif
