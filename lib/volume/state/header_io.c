/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/header_io.h"

#include "base/secret.h"

int
mls_state_write_header(struct mls_volume_state *state, uint64_t place, const uint8_t *block)
{
	int rc;

	memcpy(state->buffer, block, MLS_BLOCK_SIZE);
	rc = mls_disk_write(state->disk, MLS_CAUSE_JOURNAL, place, 1, state->buffer);
	return rc != 0 ? rc : mls_disk_flush(state->disk);
}

int
mls_state_check_headers(struct mls_volume_state *state, bool mend)
{
	static const uint64_t places[] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK};
	bool bad[2];
	int rc = 0;

	for (unsigned i = 0; i < 2; i++) {
		bad[i] = mls_disk_read(state->disk, places[i], 1, state->buffer) != 0 ||
			 memcmp(state->buffer, state->header_block, MLS_BLOCK_SIZE) != 0;
	}
	/* The good copy may be in the base's cache only, if the last open ended there. */
	if (mend && (bad[0] || bad[1])) {
		rc = mls_disk_flush(state->disk);
	}
	for (unsigned i = 0; i < 2 && rc == 0; i++) {
		if (mend && bad[i]) {
			rc = mls_state_write_header(state, places[i], state->header_block);
		}
	}
	return rc != 0 ? rc : bad[0] + bad[1];
}

void
mls_header_change_init(struct mls_header_change *change, const struct mls_volume_state *state)
{
	*change = (struct mls_header_change){.header = state->header};
	change->header.generation++;
	memcpy(change->volume_key, state->volume_key, MLS_KEY_SIZE);
}

/* During a rekey its blocks are under the new volume key, and lead to the old data keys. */
int
mls_state_wipe_retired_journal(struct mls_volume_state *state,
			       const struct mls_journal_layout *retired)
{
	return state->meta.rekeying ? mls_journal_wipe_place(state->journal, retired)
				    : mls_journal_wipe_retired(state->journal, retired);
}

/*
 * Copy A, then the commit that names it, then copy B. Until B is written nothing is acknowledged
 * and nothing is freed, so either copy alone leads to a state that is whole.
 */
struct switching {
	struct mls_volume_state *state;
	struct mls_header_change *change;
	bool journal_moves;
	uint8_t block[MLS_BLOCK_SIZE];
};

static int
write_first_copy(void *arg)
{
	const struct switching *switching = arg;
	struct mls_volume_state *state = switching->state;
	const struct mls_header_change *change = switching->change;
	const struct mls_journal_layout *journal = &change->header.geometry.journal;
	int rc = mls_state_check_headers(state, true);

	/* Behind a restored backup, the new place may hold the commits that were abandoned. */
	if (rc >= 0 && switching->journal_moves) {
		rc = mls_journal_wipe_place(state->journal, journal);
	}
	rc = rc < 0 ? rc : mls_state_write_header(state, MLS_HEADER_A_BLOCK, switching->block);
	if (rc == 0 && change->extra.before_cut) {
		rc = change->extra.before_cut(change->extra.arg);
	}
	if (rc == 0) {
		state->stamp = mls_header_stamp(switching->block);
		mls_journal_place(state->journal, journal, change->header.uuid, change->volume_key);
	}
	return rc;
}

static int
write_second_copy(void *arg)
{
	const struct switching *switching = arg;
	struct mls_volume_state *state = switching->state;
	const struct mls_header_change *change = switching->change;
	int rc = mls_state_write_header(state, MLS_HEADER_B_BLOCK, switching->block);

	if (rc == 0 && switching->journal_moves) {
		rc = mls_state_wipe_retired_journal(state,
						    &change->header.geometry.retired_journal);
	}
	if (rc != 0) {
		return rc;
	}
	mls_state_set_header(state, &change->header, switching->block, change->volume_key);
	return change->extra.after_write ? change->extra.after_write(change->extra.arg) : 0;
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
						 write_second_copy, &switching,
						 change->extra.pause_maintenance};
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
	}
	return rc;
}
