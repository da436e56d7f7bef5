/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A snapshot is a *delta*: the old records of the blocks that hosts changed after it was taken and
 * before the next one was. So a snapshot's block is in the first delta that has it, from its own to
 * the newest, or else it is the live one.
 *
 * Deltas are in the logical table, each under the keys of a *slot*, from 1 to 63:
 *
 *   slot << 38 | address                 the old record, unless that was a hole
 *   slot << 38 | HOLES + address / 128   a bit for each address that was a hole
 *
 * If a delta has both for an address, the record counts. A record is never copied, only handed on,
 * so each data block has one owner. Whatever moves, checks or re-encrypts blocks therefore treats a
 * snapshot's like any other, and never stores a shared block twice.
 *
 * Records only go from the live content to a delta, and from a delta to an older one, except in a
 * revert. A reader that looks in that same order misses none.
 *
 * A deleted snapshot's delta stays, with no name, until it is folded into the one before. Each
 * delta has a marker in the log store, and those are in order of age. All on the writer thread.
 */

#ifndef MLS_BLOCK_DELTAS_H
#define MLS_BLOCK_DELTAS_H

#include "l3_block/common/snapshot.h"
#include "l3_block/maintain/maintenance.h"

#define MLS_MAX_DELTAS 63u
#define MLS_HOLES_PER_RECORD 128u
/* Above every address, since at least a twentieth of a base is spare. */
#define MLS_FIRST_HOLES (MLS_SLOT_KEYS - MLS_SLOT_KEYS / MLS_HOLES_PER_RECORD)

/* Stored beside the snapshot's flags. */
enum mls_delta_state {
	MLS_DELTA_DELETED = 1,
	/* Set before the first record of the kind is put. */
	MLS_DELTA_HAS_RECORDS = 2,
	MLS_DELTA_HAS_HOLES = 4,
};

struct mls_delta {
	struct mls_snapshot snapshot;
	struct mls_log *marker;
	unsigned slot;
	unsigned state;
	/* The data blocks that it owns. */
	uint64_t blocks;
	/* Tries in a row to fold it that damage held up, and when the next is due. */
	unsigned stalls;
	uint64_t retry_ns;
};

/* Zero it, and set the pointers. */
struct mls_deltas {
	struct mls_common *common;
	const struct mls_space *space;
	struct mls_maintenance *maintenance;
	const struct mls_journal *journal;

	/*
	 * Held from a look-up of a record until the put that replaces it, by the applier and by
	 * whoever else puts records; and to take or delete a snapshot. It comes before other locks.
	 */
	struct mls_mutex lock;
	/* Oldest first. A pointer into it lasts until the next wait, or while the lock is held. */
	struct mls_delta list[MLS_MAX_DELTAS];
	unsigned count;
	/* Rises with each change to the list, and when the newest delta is emptied. */
	uint64_t generation;
	/* Signalled when there may be a delta to fold or a snapshot to drop. */
	struct mls_event wanted;
	/* Tries in a row to free space that the base made fail. */
	unsigned failures;
	uint64_t dropped;
	/* The log has been told that space is low. */
	bool warned;

	/* preserve.c's. */
	struct mls_preserver *preserver;
	/* pressure.c's: its last verdict on the journal, and on how many changes it was made. */
	bool journal_is_short;
	uint64_t store_changes;
};

/* Reads the markers. Does not wait. 0, -EBADMSG or -ENOMEM. */
int mls_deltas_load(struct mls_deltas *deltas);

static inline bool
mls_delta_is_deleted(const struct mls_delta *delta)
{
	return delta->state & MLS_DELTA_DELETED;
}

static inline bool
mls_delta_is_empty(const struct mls_delta *delta)
{
	return !(delta->state & (MLS_DELTA_HAS_RECORDS | MLS_DELTA_HAS_HOLES));
}

static inline uint64_t
mls_delta_key(unsigned slot, uint64_t address)
{
	return slot * MLS_SLOT_KEYS + address;
}

static inline uint64_t
mls_holes_key(unsigned slot, uint64_t address)
{
	return mls_delta_key(slot, MLS_FIRST_HOLES + address / MLS_HOLES_PER_RECORD);
}

static inline bool
mls_key_is_of_holes(uint64_t key)
{
	return mls_key_address(key) >= MLS_FIRST_HOLES;
}

/* The first address that such a key is about. */
static inline uint64_t
mls_holes_first(uint64_t key)
{
	return (mls_key_address(key) - MLS_FIRST_HOLES) * MLS_HOLES_PER_RECORD;
}

/* A record of holes has the kind MLS_LOST, so that it owns no block and is kept all the same. */
static inline bool
mls_holes_has(const struct mls_record *holes, uint64_t address)
{
	const unsigned bit = address % MLS_HOLES_PER_RECORD;

	return mls_record_kind(holes->bytes) == MLS_LOST &&
	       holes->bytes[MLS_HEAD_SIZE + bit / 8] >> bit % 8 & 1;
}

static inline void
mls_holes_add(struct mls_record *holes, uint64_t address)
{
	const unsigned bit = address % MLS_HOLES_PER_RECORD;

	holes->bytes[MLS_HEAD_SIZE + bit / 8] |= 1u << bit % 8;
}

/* Makes what a look-up found, a record of holes or none, into one that can be put. */
static inline void
mls_holes_renew(struct mls_record *holes, uint64_t key)
{
	if (mls_record_kind(holes->bytes) == MLS_HOLE) {
		*holes = (struct mls_record){{0}};
	}
	mls_record_set_head(holes->bytes, key, MLS_LOST);
}

/*
 * Hands the version of a block that a look-up found on to another key. `pair[1]` is the record that
 * takes its place, and the two must be put together. What is no put becomes a lost block.
 */
static inline void
mls_hand_on(struct mls_record *pair, const struct mls_record *found, uint64_t key)
{
	if (mls_record_is_put(found)) {
		pair[0] = *found;
		mls_record_set_head(pair[0].bytes, key, MLS_PUT | MLS_INHERITED);
		pair[1].bytes[0] |= MLS_SETTLED;
	} else {
		mls_record_make(pair[0].bytes, MLS_RECORD_SIZE, key, MLS_LOST, 0);
	}
}

/*
 * The place in the list of the delta with this id, deleted or not; the count for MLS_LIVE; or -1.
 */
int mls_deltas_place(const struct mls_deltas *deltas, uint64_t id);
/* The same, but -1 for a deleted one too. */
int mls_deltas_find(const struct mls_deltas *deltas, uint64_t id);
/* The last snapshot before a place in the list, or -1. */
int mls_deltas_previous(const struct mls_deltas *deltas, int place);

static inline int
mls_deltas_newest(const struct mls_deltas *deltas)
{
	return mls_deltas_previous(deltas, (int)deltas->count);
}

/* The snapshot that is being reverted to, or MLS_LIVE. */
uint64_t mls_deltas_reverting(const struct mls_deltas *deltas);
/* 0 if there is none. */
unsigned mls_deltas_free_slot(const struct mls_deltas *deltas);

/* None of these waits, and each change goes into the next cut. */

/* Makes the marker for mls_deltas_add, which the caller puts afterwards. 0 or -ENOMEM. */
int mls_deltas_prepare(struct mls_deltas *deltas, struct mls_log **marker);
/* These two under both this lock and the state lock. 0 or -ENOMEM. */
int mls_deltas_add(struct mls_deltas *deltas, struct mls_snapshot *snapshot, unsigned slot,
		   struct mls_log *marker);
int mls_deltas_remove(struct mls_deltas *deltas, int place);
/* These two under this lock. */
void mls_deltas_delete(struct mls_deltas *deltas, int place);
void mls_deltas_note_emptied(struct mls_deltas *deltas, int place);
void mls_delta_set_flags(struct mls_delta *delta, unsigned flags);
void mls_delta_will_have(struct mls_delta *delta, enum mls_delta_state kind);
void mls_delta_note_loss(struct mls_delta *delta, uint64_t blocks);
/* Counts the blocks that deltas inherit, as their records are indexed. */
void mls_deltas_note_puts(struct mls_deltas *deltas, const struct mls_record *records,
			  uint32_t count);

#endif
