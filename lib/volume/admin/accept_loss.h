/* SPDX-License-Identifier: BSD-3-Clause */

/* The one way, besides a host's write or unmap, by which a volume gives data up. */

#ifndef MLS_VOLUME_ACCEPT_LOSS_H
#define MLS_VOLUME_ACCEPT_LOSS_H

#include "volume/admin/admin.h"

/* As mls_volume_accept_loss. */
mls_call_fn mls_admin_accept_loss;

#endif
