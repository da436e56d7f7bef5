/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an anchor holds, and the calls to it, which wait while they run off the reactor.
 *
 *   0       3       4      48      64
 *   | "MLS" | state | mark | owner |
 *
 * The owner is the open that may advance it, by the id of its first epoch. State 1 is live; 2 says
 * that the volume has moved on to another anchor.
 */

#ifndef MLS_VOLUME_ANCHOR_RECORD_H
#define MLS_VOLUME_ANCHOR_RECORD_H

#include "volume/state/lineage.h"

struct mls_anchor_record {
	bool retired;
	struct mls_mark mark;
	uint8_t owner[MLS_EPOCH_SIZE];
};

void mls_anchor_record_encode(const struct mls_anchor_record *record, uint8_t *bytes);
/* False if the bytes are not a record. */
bool mls_anchor_record_decode(const uint8_t *bytes, struct mls_anchor_record *record);

/* Returns 0, -ENOENT or -EHOSTUNREACH. */
int mls_anchor_fetch(struct mls_anchor *anchor, uint8_t *bytes, struct mls_error *error);

/* Returns 0, -ESTALE or -EHOSTUNREACH. After a swap that gave no answer, it reads to find out. */
int mls_anchor_replace(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *bytes,
		       struct mls_error *error);

#endif
