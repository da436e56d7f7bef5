/* SPDX-License-Identifier: BSD-3-Clause */

/* The scrub: every copy of every live block is read from the base and checked, metadata first. */

#ifndef MLS_VOLUME_SCRUB_H
#define MLS_VOLUME_SCRUB_H

#include "volume/admin/admin.h"

/* As mls_volume_scrub_start and mls_volume_scrub_stop. */
void mls_scrub_start(struct mls_admin *admin, uint32_t rate_mib);
void mls_scrub_stop(struct mls_admin *admin);

#endif
