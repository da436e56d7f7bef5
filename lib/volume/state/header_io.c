/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/header_io.h"

#include "base/secret.h"
#include "volume/format/marker.h"

int
mls_state_write_header(struct mls_volume_state *state, uint64_t place, const uint8_t *block)
{
	int rc;

	memcpy(state->buffer, block, MLS_BLOCK_SIZE);
	rc = mls_disk_write(state->disk, MLS_CAUSE_JOURNAL, place, 1, state->buffer);
	return rc != 0 ? rc : mls_disk_flush(state->disk);
}

void
mls_state_mark_occupied(struct mls_volume_state *state)
{
	uint8_t marker[MLS_BLOCK_SIZE];

	mls_marker_encode(state->header.uuid, marker);
	if (mls_disk_read(state->disk, MLS_MARKER_BLOCK, 1, state->buffer) == 0 &&
	    memcmp(state->buffer, marker, MLS_BLOCK_SIZE) == 0) {
		return;
	}
	memcpy(state->buffer, marker, MLS_BLOCK_SIZE);
	/* No data depends on it, and the next open tries again. */
	mls_disk_write(state->disk, MLS_CAUSE_JOURNAL, MLS_MARKER_BLOCK, 1, state->buffer);
}

static void
warn_of_refusals(struct mls_volume_state *state)
{
	const struct mls_header_copies *copies = &state->copies;
	/* A spare that refuses matters only if it keeps an old header. */
	const unsigned matter = copies->stale | (copies->refusing & ~(1u << MLS_COPY_SPARE));

	for (unsigned copy = 0; copy < MLS_HEADER_COPIES; copy++) {
		if (matter >> copy & 1) {
			mls_blocks_warn(
				state->blocks,
				"redundancy is reduced: the base refuses to write %s of the "
				"header, at byte %" PRIu64 "%s; move the volume to a sound base",
				mls_header_copy_name(copy),
				(uint64_t)mls_bytes(mls_header_copy_block(copy)),
				copies->stale >> copy & 1 ? ", which may keep old key slots" : "");
		}
	}
}

int
mls_state_check_headers(struct mls_volume_state *state, bool mend)
{
	int bad = mls_header_copies_check(&state->copies, state->header_block);
	int rc = mend ? mls_header_copies_mend(&state->copies, state->header_block,
					       state->volume_key)
		      : 0;

	if (mend && rc == 0) {
		warn_of_refusals(state);
	}
	return rc != 0 ? rc : bad;
}

unsigned
mls_state_missing_copies(const struct mls_volume_state *state)
{
	return mls_header_copies_missing(&state->copies) +
	       mls_journal_missing_copies(state->journal);
}

void
mls_header_change_init(struct mls_header_change *change, const struct mls_volume_state *state)
{
	*change = (struct mls_header_change){.header = state->header};
	change->header.generation++;
	memcpy(change->volume_key, state->volume_key, MLS_KEY_SIZE);
}

/*
 * No header leads there any more, or none without a floor. But during a rekey its blocks are under
 * the new volume key, and lead to the old data keys.
 */
int
mls_state_wipe_retired_journal(struct mls_volume_state *state,
			       const struct mls_journal_layout *retired)
{
	int rc = state->meta.rekeying ? mls_journal_wipe_place(state->journal, retired)
				      : mls_journal_wipe_retired(state->journal, retired);

	if (rc == -EAGAIN && state->meta.rekeying) {
		mls_blocks_warn(state->blocks,
				"the base refuses to erase part of the former journal, which leads "
				"to old data keys; rekey again when this rekey has ended");
	}
	return rc == -EAGAIN ? 0 : rc;
}

/*
 * One copy, then the commit that names it, then the others. Until they are written nothing is
 * acknowledged and nothing is freed, so the old header still leads to a state that is whole.
 */
struct switching {
	struct mls_volume_state *state;
	struct mls_header_change *change;
	bool journal_moves;
	/* The base refused too much, so the commit is an ordinary one and nothing changes. */
	bool abandoned;
	uint8_t block[MLS_BLOCK_SIZE];
};

static int
write_first_copy(void *arg)
{
	struct switching *switching = arg;
	struct mls_volume_state *state = switching->state;
	const struct mls_header_change *change = switching->change;
	const struct mls_journal_layout *journal = &change->header.geometry.journal;
	int rc = mls_state_check_headers(state, true);

	/* Behind a restored backup, the new place may hold the commits that were abandoned. */
	if (rc >= 0 && switching->journal_moves) {
		rc = mls_journal_wipe_place(state->journal, journal);
	}
	if (rc >= 0) {
		rc = mls_header_copies_begin_change(&state->copies, state->header_block,
						    switching->block);
	}
	if (rc == -EAGAIN) {
		switching->abandoned = true;
		/* A write that failed may have landed all the same. */
		rc = mls_state_check_headers(state, true);
		return rc >= 0 || rc == -EAGAIN ? 0 : rc;
	}
	if (rc == 0 && change->extra.before_cut) {
		rc = change->extra.before_cut(change->extra.arg);
	}
	if (rc == 0) {
		state->stamp = mls_header_stamp(switching->block);
		mls_journal_place(state->journal, journal, change->header.uuid, change->volume_key);
	}
	return rc;
}

/* Leaves the old header no state to open. */
static int
retire_header(const struct switching *switching)
{
	struct mls_volume_state *state = switching->state;
	const struct mls_header_change *change = switching->change;

	if (switching->journal_moves) {
		return mls_state_wipe_retired_journal(state,
						      &change->header.geometry.retired_journal);
	}
	/*
	 * An open passes over the switch only while that is the last commit. If the journal takes
	 * no edit, a copy refused the switch, and its floor has the same effect.
	 */
	if (mls_same_secret(change->volume_key, state->volume_key, MLS_KEY_SIZE) &&
	    mls_journal_takes_edit(state->journal, 0)) {
		return mls_journal_commit(state->journal, false, &state->stamp, NULL, 0);
	}
	return 0;
}

static int
write_other_copies(void *arg)
{
	const struct switching *switching = arg;
	struct mls_volume_state *state = switching->state;
	const struct mls_header_change *change = switching->change;
	int rc;

	if (switching->abandoned) {
		return 0;
	}
	rc = mls_header_copies_end_change(&state->copies, switching->block, state->volume_key);
	if (rc == 0) {
		rc = retire_header(switching);
	}
	if (rc != 0) {
		return rc == -EAGAIN ? -EIO : rc;
	}
	warn_of_refusals(state);
	mls_state_set_header(state, &change->header, switching->block, change->volume_key);
	return change->extra.after_write ? change->extra.after_write(change->extra.arg) : 0;
}

static bool
removes_a_key(const struct mls_header *before, const struct mls_header *after)
{
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (mls_slot_is_used(&before->slots[i]) && !mls_slot_is_used(&after->slots[i])) {
			return true;
		}
	}
	return false;
}

int
mls_state_change_header(struct mls_volume_state *state, struct mls_header_change *change,
			struct mls_error *error)
{
	struct switching switching = {
		.state = state,
		.change = change,
		.journal_moves = change->header.geometry.journal.copy[0] !=
				 state->header.geometry.journal.copy[0],
	};
	const struct mls_commit_stages stages = {"writing the header", write_first_copy,
						 write_other_copies, &switching,
						 change->extra.pause_maintenance};
	const bool removal = removes_a_key(&state->header, &change->header);
	int rc = mls_header_encode(&change->header, change->volume_key, switching.block);

	if (rc != 0) {
		mls_error_set(error, rc, "cannot make the new header: %s", strerror(-rc));
	} else {
		rc = mls_blocks_writable(state->blocks) ? mls_blocks_commit(state->blocks, &stages)
							: -EROFS;
	}
	mls_wipe(change->volume_key, MLS_KEY_SIZE);
	if (rc == -EBUSY) {
		return mls_error_set(error, rc,
				     "this change needs a commit, and in atomic mode only a host "
				     "makes one while writes are unflushed; flush, then try again");
	}
	if (rc != 0) {
		mls_state_require_writable(state, error);
	} else if (switching.abandoned) {
		rc = mls_error_set(
			error, -EIO,
			"the base refuses too many writes for the header to change safely, so "
			"nothing was changed; try again, or move the volume to a sound base");
	} else if (removal && state->copies.stale != 0) {
		rc = mls_error_set(
			error, -EIO,
			"the key was removed, but its slot may remain in %s of the header, which "
			"the base refuses to overwrite; rekey to make that slot useless",
			mls_header_copy_name(__builtin_ctz(state->copies.stale)));
	}
	return rc;
}
