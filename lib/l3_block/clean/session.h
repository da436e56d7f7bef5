/* SPDX-License-Identifier: BSD-3-Clause */

/* One spell of the cleaner's work, with the fibers and buffers that it needs for that. */

#ifndef MLS_BLOCK_SESSION_H
#define MLS_BLOCK_SESSION_H

#include "l3_block/clean/cleaning.h"

/* The segment to tidy now, if any. */
struct mls_span mls_cleaner_choose_to_tidy(const struct mls_cleaner *cleaner);

/* Cleans until there is no more call for it, or it cannot go on. Sets the status. Waits. */
void mls_cleaner_run_session(struct mls_cleaner *cleaner);

#endif
