/* SPDX-License-Identifier: BSD-3-Clause */

/* One pass that encrypts anew the blocks of retiring keys. See common/requests.h. */

#ifndef MLS_BLOCK_SWEEP_H
#define MLS_BLOCK_SWEEP_H

#include "l3_block/order/order.h"

/* NULL if memory is short. */
struct mls_sweep *mls_sweep_create(struct mls_order *order);

#endif
