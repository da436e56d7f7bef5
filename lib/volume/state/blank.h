/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLS_VOLUME_BLANK_H
#define MLS_VOLUME_BLANK_H

#include "base/disk.h"

/* Waits. Returns 0 if the first and last MiB are zero, -ENODATA if not, -EIO or -ENOMEM. */
int mls_base_is_blank(struct mls_disk *disk, uint64_t blocks);

#endif
