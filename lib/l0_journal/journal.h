/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * L0: the journal, the root of all that a volume holds. It keeps a string of bytes for the layer
 * above: a snapshot, and the edits that followed it.
 *
 * There are two copies, alike to the byte, of two areas each. An area starts with a snapshot and
 * goes on with edits; the next snapshot goes to the other area, so the last commit is never
 * overwritten. Each block authenticates alone and holds the digest of the one before it.
 *
 * A block that one copy refuses is written to the other alone, and a floor (floor.c) then keeps the
 * stale copy from ever passing for the latest.
 *
 * All calls wait, on the writer thread, one at a time.
 */

#ifndef MLS_JOURNAL_JOURNAL_H
#define MLS_JOURNAL_JOURNAL_H

#include "base/codec.h"
#include "base/disk.h"
#include "crypto/derive.h"

#define MLS_EPOCH_SIZE 16u

/* The floors lie between the headers: the journal's own, then one for each place of the header. */
#define MLS_FLOOR_BLOCK 64u
#define MLS_FLOORS 4u
#define MLS_JOURNAL_FLOOR 0u
#define MLS_HEADER_FLOORS 1u

/* With the volume's UUID, the name of a commit. */
struct mls_commit_id {
	uint8_t epoch[MLS_EPOCH_SIZE];
	uint64_t sync_id;
};

/* The header that a commit belongs to. */
struct mls_header_stamp {
	uint64_t generation;
	uint8_t digest[MLS_DIGEST_SIZE];
};

struct mls_journal_layout {
	/* Where each copy starts. Its second area follows its first. */
	uint64_t copy[2];
	uint64_t area_blocks;
	/* How many blocks of edits may follow a snapshot, besides as many as it has itself. */
	uint32_t edit_blocks;
};

/* What recovery found. */
struct mls_journal_contents {
	struct mls_commit_id last;
	struct mls_header_stamp stamp;
	/* The last commit is a snapshot. */
	bool ends_with_snapshot;
	/* A floor shows that there was a later one. */
	bool below_floor;
	/* The snapshot and its edits, end to end. The caller frees it, also after a failure. */
	struct mls_encoder bytes;
};

struct mls_journal;

/* Told of a block of the base that refused a write, when that leaves part of the journal single. */
typedef void (*mls_journal_refusal_fn)(void *arg, uint64_t block);

/* The blocks that a snapshot or an edit of `len` bytes takes. */
uint64_t mls_journal_blocks(uint64_t len);

/* NULL if memory is short. mls_journal_place comes next. */
struct mls_journal *mls_journal_create(struct mls_disk *disk);
void mls_journal_destroy(struct mls_journal *journal);

void mls_journal_on_refusal(struct mls_journal *journal, mls_journal_refusal_fn fn, void *arg);

/* Sets or changes the place and the key. The next commit is a snapshot. */
void mls_journal_place(struct mls_journal *journal, const struct mls_journal_layout *layout,
		       const uint8_t *uuid, const uint8_t *volume_key);

/*
 * Finds the last whole commit, and writes nothing. Returns 0, -ENODATA if there is none under this
 * key, -EIO, -ENOMEM, or -EBADMSG if a later block or a floor shows that commits are lost. After
 * that one, `contents` and mls_journal_last hold the last whole commit before the damage.
 */
int mls_journal_recover(struct mls_journal *journal, struct mls_journal_contents *contents);

/* The same once more, as if the last commit that it found, a snapshot, had been torn. */
int mls_journal_recover_previous(struct mls_journal *journal,
				 struct mls_journal_contents *contents);

/*
 * After a recovery, which looks for later commits only as far as the journal could then reach:
 * looks through all of both areas. Returns 0, -EBADMSG if there is one, or -ENOMEM.
 */
int mls_journal_search_for_later(struct mls_journal *journal);

/* The sync id of a block, in private memory, if that is sound under the key; or else 0. */
uint64_t mls_journal_date(struct mls_journal *journal, const uint8_t *raw);

/* The highest of those in all of the journal. -EIO if some part is readable in neither copy. */
int mls_journal_date_all(struct mls_journal *journal, uint64_t *latest);

/*
 * On a mirror, after a recovery: durably writes the last commit to the members that lack it.
 * Returns 0, -EIO if no member gives it any more, or the error of the flush.
 */
int mls_journal_spread_last(struct mls_journal *journal);

/* Names the commits from here on. The epoch must be fresh: the key and nonces depend on it. */
void mls_journal_begin_epoch(struct mls_journal *journal, const uint8_t *epoch);

void mls_journal_want_snapshot(struct mls_journal *journal);

/* Whether the next commit may be an edit of `len` bytes, or must be a snapshot. */
bool mls_journal_takes_edit(const struct mls_journal *journal, size_t len);

/* Whether a snapshot of `len` bytes leaves an area all of its room for edits. */
bool mls_journal_fits_with_edits(const struct mls_journal *journal, uint64_t len);

/*
 * Flushes the base, writes the commit to both copies and flushes again. One copy of each block is
 * enough. After a failure the commit may or may not stand, and the journal takes no other.
 */
int mls_journal_commit(struct mls_journal *journal, bool snapshot,
		       const struct mls_header_stamp *stamp, const void *bytes, size_t len);

struct mls_commit_id mls_journal_last(const struct mls_journal *journal);

/* 1 while a live block is in one copy only because the other refused it, or else 0. */
unsigned mls_journal_missing_copies(const struct mls_journal *journal);

/*
 * Makes sure that no recovery under `volume_key` ends before the last commit, which must be
 * durable. It replaces the floor that `slot` had. Returns 0, -ENOMEM, -EAGAIN if the base refuses
 * the write, or the error of the flush.
 */
int mls_journal_write_floor(struct mls_journal *journal, unsigned slot, const uint8_t *volume_key);

/* Reads the live blocks again, and returns how many copies are bad. A snapshot mends them. */
uint64_t mls_journal_verify(struct mls_journal *journal);

/*
 * The wipes return 0, the error of their flush, or -EAGAIN if a block refuses its zeroes and may
 * still open under the volume key. That does no harm to the journal, and may be tried again.
 */

/* Zeroes every block but the live ones, which holds old keys. */
int mls_journal_wipe_stale(struct mls_journal *journal);

/* Zeroes the first blocks of a former journal at `layout`, without which it does not open. */
int mls_journal_wipe_retired(struct mls_journal *journal, const struct mls_journal_layout *layout);

/* Zeroes all of a place that the journal is about to move to, or has left with old keys in it. */
int mls_journal_wipe_place(struct mls_journal *journal, const struct mls_journal_layout *layout);

#endif
