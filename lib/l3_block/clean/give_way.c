/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/clean/give_way.h"

#define PAUSE_PER_STEP 9u
/* On a fast base the core is what reads lose. A step that is very long has waited, not worked. */
#define SHORTEST_PAUSE_NS (10 * MLS_MS)
#define LONGEST_PAUSE_NS (5 * MLS_SECOND)

int
mls_give_way_after_step(struct mls_give_way *way, struct mls_common *common,
			struct mls_relocator *relocator, uint64_t began_ns)
{
	int rc = 0;

	if (way->read_bytes != mls_grace_tally(&common->reads)) {
		rc = mls_relocator_finish(relocator);
		way->read_bytes = mls_grace_tally(&common->reads);
		way->due_ns =
			mls_fiber_now() + mls_clamp(PAUSE_PER_STEP * (mls_fiber_now() - began_ns),
						    SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS);
	}
	return rc;
}
