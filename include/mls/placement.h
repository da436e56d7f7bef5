/* SPDX-License-Identifier: BSD-3-Clause */

/* Where data goes on the base once free segments have run out, and putting it back in order. */

#ifndef MLS_PLACEMENT_H
#define MLS_PLACEMENT_H

#include "mls/types.h"

struct mls_volume;

enum mls_placement {
	/* Whichever of the two is faster on the base, which is measured as hosts write. */
	MLS_PLACEMENT_AUTO,
	/* Into the gaps between live blocks: the fewest bytes. */
	MLS_PLACEMENT_GAPS,
	/* Into whole segments, which the cleaner frees as hosts write: the fewest requests. */
	MLS_PLACEMENT_SEGMENTS,
};

/*
 * Starts laying live data out in logical order, in the background, at `rate_mib` per second at most
 * (0: no limit); or changes the rate of the pass under way. The stats give progress, and
 * `defrag_status` the outcome. A close ends the pass. Returns 0, or -EROFS if the volume is not
 * writable. On the writer's thread; neither call waits.
 */
MLS_API int mls_volume_defrag_start(struct mls_volume *volume, uint32_t rate_mib);
MLS_API void mls_volume_defrag_stop(struct mls_volume *volume);

#endif
