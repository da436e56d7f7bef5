/* SPDX-License-Identifier: BSD-3-Clause */

/* One run of a scrub, as its stages share it. Calls wait, and give -ECANCELED if it is to end. */

#ifndef MLS_VOLUME_SCRUB_RUN_H
#define MLS_VOLUME_SCRUB_RUN_H

#include "base/pace.h"
#include "volume/admin/admin.h"
#include "volume/admin/retry.h"

struct mls_scrub_run {
	struct mls_admin *admin;
	struct mls_scrub *scrub;
	struct mls_volume_state *state;
	struct mls_pace pace;
};

/* Counts checked blocks, and keeps to the rate. */
int mls_scrub_pace(struct mls_scrub_run *run, uint64_t checked);

/* Writes anew the bad copies of the header, if the volume is writable and they let it. */
int mls_scrub_mend_headers(struct mls_scrub_run *run);

/* Waits until the base reads the header right, however long that takes. */
int mls_scrub_await_base(struct mls_scrub_run *run);

/*
 * Makes the rounds of retry.h. `try` returns 1 if anything still fails, 0 if nothing does, or an
 * errno; after -EAGAIN the base is awaited, and the rounds start again.
 */
int mls_scrub_confirm(struct mls_scrub_run *run, int (*try)(struct mls_scrub_run *run, void *arg),
		      void *arg);

#endif
