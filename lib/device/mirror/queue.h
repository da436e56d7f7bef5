/* SPDX-License-Identifier: BSD-3-Clause */

/* A mirror's queue: a read goes to one member, and anything else to all. */

#ifndef MLS_MIRROR_QUEUE_H
#define MLS_MIRROR_QUEUE_H

#include "device/mirror/mirror.h"

void mls_mirror_submit(struct mls_device_queue *queue, struct mls_device_request *request);

#endif
