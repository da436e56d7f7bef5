/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The two kinds of block address, and the index record that ties them. Its key is the logical
 * address, and its value:
 *
 *   0              5        8         12    28
 *   | host address | key id | counter | tag |
 *   \-- block reference ---/
 */

#ifndef MLS_BLOCK_ADDRESS_H
#define MLS_BLOCK_ADDRESS_H

#include "crypto/aead.h"
#include "l2_index/record.h"

/* A 4 KiB block as hosts number it. Background work also meets the keys of snapshots as these. */
typedef struct {
	uint64_t block;
} mls_lba;

/* A 4 KiB block of the base. */
typedef struct {
	uint64_t block;
} mls_hba;

enum {
	MLS_AT_HBA = MLS_HEAD_SIZE,
	MLS_AT_KEY_ID = MLS_AT_HBA + 5,
	MLS_AT_COUNTER = MLS_AT_KEY_ID + 3,
	MLS_AT_TAG = MLS_AT_COUNTER + 4,
};

_Static_assert(MLS_AT_TAG + MLS_TAG_SIZE == MLS_RECORD_SIZE, "a record of the logical table");

/*
 * The address that a key of the logical table is about, be it the live content's or a snapshot's.
 */
static inline uint64_t
mls_key_address(uint64_t key)
{
	return key % MLS_SLOT_KEYS;
}

static inline mls_hba
mls_block_ref_hba(uint64_t block_ref)
{
	return (mls_hba){block_ref & ((UINT64_C(1) << 40) - 1)};
}

static inline uint32_t
mls_block_ref_key_id(uint64_t block_ref)
{
	return block_ref >> 40;
}

static inline mls_lba
mls_record_lba(const struct mls_record *record)
{
	return (mls_lba){mls_record_key(record->bytes)};
}

static inline mls_hba
mls_record_hba(const struct mls_record *record)
{
	return mls_block_ref_hba(mls_record_word(record->bytes));
}

static inline uint32_t
mls_record_key_id(const struct mls_record *record)
{
	return mls_block_ref_key_id(mls_record_word(record->bytes));
}

static inline void
mls_record_set_hba(struct mls_record *record, mls_hba hba)
{
	uint64_t key_id = mls_record_key_id(record);

	mls_store(record->bytes + MLS_AT_HBA, 8, key_id << 40 | hba.block);
}

static inline bool
mls_record_is_put(const struct mls_record *record)
{
	return mls_record_kind(record->bytes) == MLS_PUT;
}

/* Whether a record that is being indexed makes a block valid. */
static inline bool
mls_record_adds_block(const struct mls_record *record)
{
	return mls_record_is_put(record) && !mls_record_inherited(record->bytes);
}

/* Whether two look-ups of one address found the same version of it, in the same place. */
static inline bool
mls_record_same(const struct mls_record *a, const struct mls_record *b)
{
	return mls_record_kind(a->bytes) == mls_record_kind(b->bytes) &&
	       memcmp(a->bytes + MLS_HEAD_SIZE, b->bytes + MLS_HEAD_SIZE,
		      MLS_RECORD_SIZE - MLS_HEAD_SIZE) == 0;
}

/* The same, wherever it lies. A block in the write buffer has no place yet. */
static inline bool
mls_record_same_data(const struct mls_record *a, const struct mls_record *b)
{
	return mls_record_kind(a->bytes) == mls_record_kind(b->bytes) &&
	       memcmp(a->bytes + MLS_AT_KEY_ID, b->bytes + MLS_AT_KEY_ID,
		      MLS_RECORD_SIZE - MLS_AT_KEY_ID) == 0;
}

#endif
