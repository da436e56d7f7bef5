/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A record of the index, the same in memory, in the WAL and in a table:
 *
 *   0       1         8
 *   | flags | key (7) | value, of a size that the column family fixes |
 *
 * The first eight bytes of a put's value are its *block reference*: what the layer above gets back,
 * exactly once, when the put is superseded. The SETTLED flag is what makes it once. It says that
 * the next older record of the same key has been reported already, so that a merge must not report
 * it again.
 *
 * A put can also *inherit* the block reference of another key's. The next record of that key then
 * comes right after it, and is settled from the start, so the reference is still reported once.
 */

#ifndef MLS_INDEX_RECORD_H
#define MLS_INDEX_RECORD_H

#include "base/codec.h"

#define MLS_KEY_LIMIT (UINT64_C(1) << 44)
/* Hosts' addresses lie below this key, and so do those of each slot that snapshots have above. */
#define MLS_SLOT_KEYS (UINT64_C(1) << 38)
/* Above every key: what a source that has run out shows. */
#define MLS_NO_KEY UINT64_MAX

#define MLS_HEAD_SIZE 8u
#define MLS_BLOCK_REF_SIZE 8u
/* Records of the main family, and of the others, whose value is one 64-bit word. */
#define MLS_RECORD_SIZE (MLS_HEAD_SIZE + 28u)
#define MLS_WORD_RECORD_SIZE (MLS_HEAD_SIZE + 8u)

enum mls_kind {
	MLS_PUT,
	/* The key is deleted. */
	MLS_HOLE,
	/* The key's value was unreadable, and has been given up. */
	MLS_LOST,
	/* Nothing is known of the keys from this one up to the value. Always settled. */
	MLS_POISON,
};

#define MLS_KIND_MASK 3u
#define MLS_SETTLED 4u
/* Never stored. It marks a poisoned range that stands for a block that could not be read now. */
#define MLS_UNREAD 8u
/* On a put in the WAL or a memtable. */
#define MLS_INHERITED 16u

/* A record of the main family. */
struct mls_record {
	uint8_t bytes[MLS_RECORD_SIZE];
};

static inline uint64_t
mls_record_key(const uint8_t *record)
{
	return mls_load(record, 8) >> 8;
}

static inline enum mls_kind
mls_record_kind(const uint8_t *record)
{
	return record[0] & MLS_KIND_MASK;
}

static inline bool
mls_record_settled(const uint8_t *record)
{
	return record[0] & MLS_SETTLED;
}

static inline bool
mls_record_unread(const uint8_t *record)
{
	return record[0] & MLS_UNREAD;
}

static inline bool
mls_record_inherited(const uint8_t *record)
{
	return record[0] & MLS_INHERITED;
}

/* Whether a WAL may have this record, on a volume whose addresses end at `size`. */
static inline bool
mls_record_fits_wal(const uint8_t *record, uint64_t size)
{
	const uint64_t key = mls_record_key(record);

	return ((record[0] & ~MLS_SETTLED) <= MLS_LOST || record[0] == (MLS_PUT | MLS_INHERITED)) &&
	       (key < size || (key >= MLS_SLOT_KEYS && key < MLS_KEY_LIMIT));
}

/* A put's block reference, a poisoned range's end, or the whole value in a family of words. */
static inline uint64_t
mls_record_word(const uint8_t *record)
{
	return mls_load(record + MLS_HEAD_SIZE, 8);
}

/* The first key above those that the record covers. */
static inline uint64_t
mls_record_end(const uint8_t *record)
{
	return mls_record_kind(record) == MLS_POISON ? mls_record_word(record)
						     : mls_record_key(record) + 1;
}

static inline void
mls_record_set_head(uint8_t *record, uint64_t key, unsigned flags)
{
	mls_store(record, 8, key << 8 | flags);
}

/* Makes a record whose value is `word` and then zeroes. */
static inline void
mls_record_make(uint8_t *record, size_t size, uint64_t key, unsigned flags, uint64_t word)
{
	mls_record_set_head(record, key, flags);
	mls_store(record + MLS_HEAD_SIZE, 8, word);
	memset(record + MLS_WORD_RECORD_SIZE, 0, size - MLS_WORD_RECORD_SIZE);
}

/* The key under which the reverse family files a put: the first five bytes of its value. */
static inline uint64_t
mls_reverse_key(const uint8_t *record)
{
	return mls_record_word(record) & ((UINT64_C(1) << 40) - 1);
}

#endif
