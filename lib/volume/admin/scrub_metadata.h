/* SPDX-License-Identifier: BSD-3-Clause */

/* The first stage of a scrub: the header, the journal and every log. */

#ifndef MLS_VOLUME_SCRUB_METADATA_H
#define MLS_VOLUME_SCRUB_METADATA_H

#include "volume/admin/scrub_run.h"

/* Mends what is bad, unless the volume is read-only, and then counts what is bad still. */
int mls_scrub_metadata(struct mls_scrub_run *run);

#endif
