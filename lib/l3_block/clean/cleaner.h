/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The cleaner, which makes whole free segments. Writes never depend on it, since they can go into
 * gaps. It keeps up the supply of order/supply.h while that is wanted. Apart from that it *tidies*
 * while the volume is quiet, so that the next burst of writes finds free segments.
 */

#ifndef MLS_BLOCK_CLEANER_H
#define MLS_BLOCK_CLEANER_H

#include "l3_block/clean/cleaning.h"

/* Its fiber, which takes the struct mls_cleaner. */
void mls_cleaner_main(void *cleaner);

/* Unmaps on the base the segments that fell free. Waits. */
void mls_cleaner_unmap_base(struct mls_cleaner *cleaner);

#endif
