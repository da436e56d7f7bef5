/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an anchor holds, and the calls to it, which wait while they run off the reactor.
 *
 *   0       3       4      48      64
 *   | "MLS" | state | mark | owner |
 *
 * In a live record the owner is the open that may advance it, by the id of its first epoch. In the
 * other two states it is the open that began the move, which pairs the two anchors.
 */

#ifndef MLS_VOLUME_ANCHOR_RECORD_H
#define MLS_VOLUME_ANCHOR_RECORD_H

#include "volume/state/lineage.h"

/* The state byte is one more than this. */
enum mls_anchor_state {
	MLS_ANCHOR_LIVE,
	/* The volume has moved to another anchor. */
	MLS_ANCHOR_RETIRED,
	/*
	 * A move to this anchor has begun. It vouches for nothing, and another volume may take it.
	 */
	MLS_ANCHOR_RESERVED,
};

struct mls_anchor_record {
	enum mls_anchor_state state;
	struct mls_mark mark;
	uint8_t owner[MLS_EPOCH_SIZE];
};

void mls_anchor_record_encode(const struct mls_anchor_record *record, uint8_t *bytes);
/* False if the bytes are not a record. */
bool mls_anchor_record_decode(const uint8_t *bytes, struct mls_anchor_record *record);

/* Returns 0, -ENOENT or -EHOSTUNREACH. */
int mls_anchor_fetch(struct mls_anchor *anchor, uint8_t *bytes, struct mls_error *error);

/*
 * Returns 0, -ESTALE or -EHOSTUNREACH. After a swap that gave no answer, it reads to find out. A
 * warning from the anchor goes to the log of `blocks`.
 */
int mls_anchor_replace(struct mls_blocks *blocks, struct mls_anchor *anchor,
		       const uint8_t *expected, const uint8_t *bytes, struct mls_error *error);

#endif
