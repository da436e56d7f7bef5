/* SPDX-License-Identifier: BSD-3-Clause */

/* Sizes of what L3 stores, from which the volume layer divides a base. */

#ifndef MLS_BLOCK_LIMITS_H
#define MLS_BLOCK_LIMITS_H

#include "crypto/aead.h"

#define MLS_MIN_SEGMENT_BLOCKS 64u
#define MLS_MAX_SEGMENT_BLOCKS 4096u

/* Buckets of the log store: the data keys, and an empty log whose meta (1) asks for a rebuild. */
#define MLS_BUCKET_KEYS 2u
#define MLS_BUCKET_REBUILD 3u
/* An empty log for each snapshot: see delta/deltas.h. */
#define MLS_BUCKET_DELTAS 7u

#define MLS_KEY_RECORD_SIZE (4u + 4u + MLS_KEY_SIZE)
#define MLS_KEY_NOTE_SIZE (4u + 8u)
#define MLS_MAX_DATA_KEYS 16384u
/* Past its limit a volume re-encrypts to be rid of keys; it has room for twice as many. */
#define MLS_KEY_IDS(limit) (2u * (limit))
#define MLS_COUNTER_LIMIT (UINT64_C(1) << 32)

static inline uint64_t
mls_keys_log_bytes(uint32_t limit)
{
	return (uint64_t)MLS_KEY_IDS(limit) * MLS_KEY_RECORD_SIZE;
}

/* The most records that the table has for so many blocks in so many segments. */
static inline uint64_t
mls_bvt_keys(uint64_t blocks, uint64_t segments)
{
	return blocks / 64 + segments;
}

#endif
