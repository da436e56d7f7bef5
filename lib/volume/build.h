/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting up L1 to L3 for the live header. */

#ifndef MLS_VOLUME_BUILD_H
#define MLS_VOLUME_BUILD_H

#include "volume/volume.h"

/* From the journal's bytes or, if `contents` is NULL, empty. Does not wait. */
int mls_volume_build(struct mls_volume *volume, const struct mls_encoder *contents,
		     struct mls_error *error);

#endif
