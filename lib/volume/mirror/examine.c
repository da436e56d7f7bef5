/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mirror/examine.h"

#include "device/mirror/transfer.h"
#include "volume/state/blank.h"

#define FORCE "to overwrite it, add it as a mirror with force"

/* Returns whether the header is authentic. */
static bool
note_header(const struct mls_volume_state *state, const uint8_t *block, struct mls_header *header,
	    struct mls_findings *findings)
{
	int rc = mls_header_decode(block, header, NULL);

	if (rc == 0 && memcmp(header->uuid, state->header.uuid, MLS_UUID_SIZE) == 0) {
		findings->ours = true;
		if (mls_header_authenticate(block, state->volume_key) == 0) {
			return true;
		}
		findings->unknown_generation =
			mls_max(findings->unknown_generation, header->generation);
	} else if (rc == 0 || rc == -ENOTSUP) {
		findings->other_volume = true;
		/* The user's key is there only during the open. */
		findings->other_is_users |=
			rc != 0 || !state->params->key ||
			mls_slot_find(header, state->params->key, NULL) != -EKEYREJECTED;
	}
	return false;
}

/* Sets `layout` to that of the newest authentic header, if any. Returns how many were read. */
static unsigned
read_headers(struct mls_mirroring *mirroring, struct mls_seat *seat, struct mls_findings *findings,
	     struct mls_journal_layout *layout)
{
	uint8_t block[MLS_BLOCK_SIZE];
	uint64_t generation = 0;
	unsigned read = 0;

	for (unsigned copy = 0; copy < MLS_HEADER_COPIES; copy++) {
		const struct mls_device_request request = {.op = MLS_DEVICE_READ,
							   .block = mls_header_copy_block(copy),
							   .count = 1,
							   .buf = block};
		struct mls_header header;

		if (mls_mirror_transfer(&mirroring->mirror, seat, request) != 0) {
			continue;
		}
		read++;
		if (note_header(mirroring->state, block, &header, findings) &&
		    header.generation > generation) {
			generation = header.generation;
			*layout = header.geometry.journal;
		}
	}
	return read;
}

static int
read_journal(const struct mls_volume_state *state, const struct mls_journal_layout *layout,
	     struct mls_findings *findings)
{
	struct mls_journal *journal = mls_journal_create(state->disk);
	struct mls_journal_contents contents = {0};
	int rc = journal ? 0 : -ENOMEM;

	if (rc == 0) {
		mls_journal_place(journal, layout, state->header.uuid, state->volume_key);
		rc = findings->has_commit ? -EALREADY : mls_journal_recover(journal, &contents);
	}
	if (rc == 0) {
		findings->has_commit = true;
		findings->commit = contents.last;
	}
	if (rc != -ENOMEM) {
		findings->incomplete |= mls_journal_date_all(journal, &findings->latest) != 0;
	}
	findings->ours |= findings->has_commit || findings->latest > 0;
	mls_encoder_free(&contents.bytes);
	mls_journal_destroy(journal);
	return rc == -ENOMEM ? rc : 0;
}

int
mls_examine(struct mls_mirroring *mirroring, struct mls_seat *seat, struct mls_findings *findings,
	    struct mls_error *error)
{
	const struct mls_volume_state *state = mirroring->state;
	const uint64_t needed = state->header.geometry.base_blocks;
	const uint64_t blocks = seat->member->device->block_count(seat->member->device);
	struct mls_journal_layout layout = state->header.geometry.journal;
	unsigned read;
	int rc;

	if (blocks < needed) {
		return mls_error_set(error, -ENOSPC,
				     "it has %" PRIu64 " bytes, and the volume needs %" PRIu64,
				     (uint64_t)mls_bytes(blocks), (uint64_t)mls_bytes(needed));
	}
	read = read_headers(mirroring, seat, findings, &layout);
	if (read == 0) {
		return mls_error_set(error, -EIO, "it cannot be read");
	}
	mls_mirror_set_view(&mirroring->mirror, seat);
	rc = read_journal(state, &layout, findings);
	if (rc == 0 && !findings->ours) {
		rc = mls_base_is_blank(state->disk, blocks);
		findings->blank = rc == 0;
		findings->incomplete |= rc == -EIO || read < MLS_HEADER_COPIES;
	}
	mls_mirror_set_view(&mirroring->mirror, NULL);
	if (rc == -ENOMEM) {
		return mls_error_set(error, rc, "there is too little memory to examine it");
	}
	return seat->lane ? 0 : mls_error_set(error, -EIO, "it was detached");
}

struct descent {
	struct mls_volume_state *state;
	struct mls_mark mark;
};

/* Between commits, since the member may have the one under way. */
static int
find_descent(void *arg)
{
	const struct descent *descent = arg;
	const struct mls_volume_state *state = descent->state;

	return mls_lineage_judge(&state->lineage, mls_journal_last(state->journal).sync_id,
				 &descent->mark);
}

static int
judge_commit(struct mls_volume_state *state, const struct mls_commit_id *commit,
	     struct mls_error *error)
{
	struct descent descent = {state, {.commit = *commit}};
	int rc;

	if (memcmp(commit->epoch, mls_journal_last(state->journal).epoch, MLS_EPOCH_SIZE) == 0 &&
	    commit->sync_id <= mls_journal_last(state->journal).sync_id) {
		return 0;
	}
	memcpy(descent.mark.uuid, state->header.uuid, MLS_UUID_SIZE);
	rc = mls_blocks_between_commits(state->blocks, find_descent, &descent);
	if (rc < 0) {
		return mls_error_set(
			error, rc,
			"the volume's lineage cannot be read, to tell whether it has forked");
	}
	if (rc == MLS_EXPIRED) {
		return mls_error_set(error, -ENOTEMPTY,
				     "it is too old to tell whether it has forked; " FORCE);
	}
	return rc == MLS_DESCENDS ? 0
				  : mls_error_set(error, -ESTALE,
						  "fork: it has a commit, %" PRIu64
						  ", that the volume lacks; " FORCE,
						  commit->sync_id);
}

int
mls_judge_findings(struct mls_mirroring *mirroring, struct mls_seat *seat,
		   const struct mls_findings *findings, struct mls_error *error)
{
	struct mls_volume_state *state = mirroring->state;
	const bool at_open = state->params->key != NULL;
	const bool named =
		mls_membership(mirroring, seat)->known_by_name && seat->member->name_is_stable;

	/* A crash can leave part of the next commit, but of no later one. */
	if (findings->latest > mls_journal_last(state->journal).sync_id + 1 &&
	    findings->latest > findings->commit.sync_id + 1) {
		return mls_error_set(
			error, -ENOTEMPTY,
			"its journal is damaged, but newer than the volume's: open it alone to "
			"salvage it or, " FORCE);
	}
	if (findings->has_commit) {
		return judge_commit(state, &findings->commit, error);
	}
	if (findings->incomplete) {
		return mls_error_set(error, -EIO,
				     "it cannot be read well enough to tell what it holds");
	}
	/* At open, the user's key has had its try at an older one. */
	if (findings->unknown_generation > (at_open ? state->header.generation : 0)) {
		return mls_error_set(error, -ENOTEMPTY,
				     "it holds this volume under another volume key, and may have "
				     "newer writes; " FORCE);
	}
	if (findings->ours || findings->blank || (named && !findings->other_is_users)) {
		return 0;
	}
	return mls_error_set(error, -ENOTEMPTY, "%s; " FORCE,
			     findings->other_volume ? "it holds another volume"
						    : "it is not blank, and holds no volume");
}

void
mls_admit(struct mls_mirroring *mirroring, struct mls_seat *seat,
	  const struct mls_findings *findings, bool forced)
{
	struct mls_membership *membership = mls_membership(mirroring, seat);
	struct mls_error reason = {"it has no whole commit"};

	membership->foreign = forced || !findings->ours;
	membership->behind_since =
		findings->has_commit && !forced
			? mls_milestones_time(&seat->milestones, findings->commit.sync_id)
			: MLS_EVER;
	membership->due_ns = 0;
	membership->flawed_passes = 0;
	if (membership->behind_since == MLS_EVER) {
		seat->milestones = (struct mls_milestones){0};
	}
	if (membership->foreign) {
		mls_error_set(&reason, 0, "%s",
			      findings->blank ? "it was blank" : "it held something else");
	} else if (findings->has_commit) {
		mls_error_set(&reason, 0,
			      "it was at commit %" PRIu64 ", and the volume at %" PRIu64,
			      findings->commit.sync_id,
			      mls_journal_last(mirroring->state->journal).sync_id);
	}
	seat->stats.resyncs++;
	seat->failed_reads = 0;
	mls_mirror_set_state(&mirroring->mirror, seat, MLS_MEMBER_STALE, reason.message);
}

void
mls_turn_away(struct mls_mirroring *mirroring, struct mls_seat *seat, int status,
	      const struct mls_error *error)
{
	const bool lasting = status == -ESTALE || status == -ENOTEMPTY || status == -ENOSPC;

	if (seat->lane && (lasting || seat->stats.state != MLS_MEMBER_FAILED)) {
		mls_mirror_set_state(&mirroring->mirror, seat,
				     lasting ? MLS_MEMBER_REFUSED : MLS_MEMBER_FAILED,
				     error->message);
	}
}
