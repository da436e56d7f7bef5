/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a new volume. */

#ifndef MLS_VOLUME_CREATE_H
#define MLS_VOLUME_CREATE_H

#include "volume/volume.h"

int mls_volume_refuse_unless_blank(struct mls_volume *volume, struct mls_error *error);
int mls_volume_format(struct mls_volume *volume, struct mls_error *error);

#endif
