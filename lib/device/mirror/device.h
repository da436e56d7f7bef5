/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a mirror the engine's device: its size, its memory, its queue and its mending. */

#ifndef MLS_MIRROR_DEVICE_H
#define MLS_MIRROR_DEVICE_H

#include "device/mirror/mirror.h"

/* Zero it, and set `owner`, `timeout_ms` and `read_back` first. 0 or -ENOMEM; destroy it anyway. */
int mls_mirror_init(struct mls_mirror *mirror, struct mls_thread *thread, uint64_t blocks);
/* Every request must have ended. Releases the members. */
void mls_mirror_destroy(struct mls_mirror *mirror);

#endif
