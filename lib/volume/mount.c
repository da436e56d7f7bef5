/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mount.h"

#include "base/secret.h"
#include "volume/build.h"
#include "volume/create.h"
#include "volume/mirror/roster.h"
#include "volume/state/cipher.h"
#include "volume/state/epoch.h"

/* One copy of the header, and how far it led. */
struct candidate {
	uint8_t block[MLS_BLOCK_SIZE];
	struct mls_header header;
	uint8_t volume_key[MLS_KEY_SIZE];
	int status;
	/* Its journal is there, and may have been committed to under it. */
	bool has_commits;
	/* For a salvage: later commits than the one found are lost. */
	bool journal_cut;
	struct mls_error error;
};

static void
read_candidate(struct mls_volume *volume, enum mls_header_copy copy, struct candidate *candidate)
{
	struct mls_device *device = volume->params.device;

	if (mls_header_copy_block(copy) < device->block_count(device) &&
	    mls_header_copy_read(&volume->state.copies, copy, candidate->block) != 0) {
		candidate->status = mls_error_set(&candidate->error, -EIO,
						  "the base fails to read the volume's header");
		return;
	}
	candidate->status =
		mls_header_decode(candidate->block, &candidate->header, &candidate->error);
}

static int
refuse_key(const struct mls_volume *volume, struct mls_error *error)
{
	return mls_error_set(
		error, -EKEYREJECTED,
		"the key '%.*s' does not open this volume; use one that has a slot in it",
		(int)MLS_KEY_NAME_SIZE, volume->params.key->name);
}

static int
explain_journal(int status, const struct mls_journal_contents *contents, struct mls_error *error)
{
	if (contents->below_floor) {
		return mls_error_set(
			error, -EBADMSG,
			"only an old copy of the volume's header or journal opens, one that "
			"refused writes: the current one is damaged, or the key was removed; use "
			"another key, or restore the base from a backup");
	}
	if (status == -ENODATA || status == -EBADMSG) {
		return mls_error_set(error, -EBADMSG,
				     "the volume's journal is damaged in both copies; restore the "
				     "base from a backup, or try `mlsctl export --salvage`");
	}
	return mls_error_set(error, status, "cannot read the volume's journal: %s",
			     strerror(-status));
}

static bool
names(const struct mls_journal_contents *contents, const struct candidate *candidate)
{
	const struct mls_header_stamp stamp = mls_header_stamp(candidate->block);

	return memcmp(&contents->stamp, &stamp, sizeof(stamp)) == 0;
}

/*
 * A crash in a change of header can leave the new one in a single copy, which may then be lost. No
 * commit follows the one that switches until that is over, so the switch can be passed over.
 */
static bool
is_before_unfinished_switch(struct mls_volume *volume, const struct candidate *candidate,
			    struct mls_journal_contents *contents)
{
	return contents->ends_with_snapshot &&
	       contents->stamp.generation == candidate->header.generation + 1 &&
	       mls_journal_recover_previous(volume->state.journal, contents) == 0 &&
	       names(contents, candidate);
}

/* Returns 0 if the journal's last commit names this header. */
static int
try_candidate(struct mls_volume *volume, struct candidate *candidate,
	      struct mls_journal_contents *contents)
{
	const struct mls_geometry *geometry = &candidate->header.geometry;
	uint64_t base_blocks = volume->params.device->block_count(volume->params.device);
	struct mls_error *error = &candidate->error;
	int rc = mls_slot_find(&candidate->header, volume->params.key, candidate->volume_key);

	if (rc == -EKEYREJECTED) {
		return refuse_key(volume, error);
	}
	rc = rc < 0 ? rc : mls_header_authenticate(candidate->block, candidate->volume_key);
	if (rc != 0) {
		return mls_error_set(error, rc, "the volume's header %s",
				     rc == -EBADMSG ? "is damaged: it fails its integrity check"
						    : "cannot be checked: out of memory");
	}
	if (base_blocks < geometry->base_blocks) {
		return mls_error_set(error, -EINVAL,
				     "the base has shrunk: it has %" PRIu64
				     " bytes, and the volume needs at least %" PRIu64
				     "; give it its size back",
				     (uint64_t)mls_bytes(base_blocks),
				     (uint64_t)mls_bytes(geometry->base_blocks));
	}
	mls_journal_place(volume->state.journal, &geometry->journal, candidate->header.uuid,
			  candidate->volume_key);
	rc = mls_journal_recover(volume->state.journal, contents);
	candidate->has_commits = rc != -ENODATA;
	if (rc == 0 && volume->params.salvage) {
		rc = mls_journal_search_for_later(volume->state.journal);
	}
	/* Not even a salvage takes a header that the journal has left behind, with its old keys. */
	if (rc == -EBADMSG && volume->params.salvage && contents->bytes.len > 0 &&
	    contents->stamp.generation <= candidate->header.generation) {
		candidate->journal_cut = true;
		return 0;
	}
	if (rc != 0) {
		return explain_journal(rc, contents, error);
	}
	if (names(contents, candidate) ||
	    is_before_unfinished_switch(volume, candidate, contents)) {
		return 0;
	}
	/* The change that made this header never committed, or a later one has. */
	candidate->has_commits = false;
	return mls_error_set(error, -EBADMSG,
			     "the header that the key '%.*s' opens is not the volume's present "
			     "one: it is old or damaged, or the key was removed; use another key, "
			     "or restore the base from a backup",
			     (int)MLS_KEY_NAME_SIZE, volume->params.key->name);
}

int
mls_refusal_rank(int status)
{
	switch (status) {
	case -ENODATA:
		return 0;
	case -EIO:
		return 1;
	case -ENOTSUP:
		return 2;
	case -EBADMSG:
		return 3;
	case -EKEYREJECTED:
		return 4;
	default:
		return 5;
	}
}

static bool
same_volume(const struct candidate *a, const struct candidate *b)
{
	return memcmp(a->header.uuid, b->header.uuid, MLS_UUID_SIZE) == 0;
}

/*
 * Nothing here is authenticated, so it decides only the order of trial: the newest header of a
 * volume first. Of two volumes, that of the earlier copy goes first unless the other was asked for,
 * since what overwrites B can bring the start of a journal with it.
 */
static struct candidate *
next_candidate(const struct mls_volume *volume, struct candidate *copies)
{
	struct candidate *best = NULL;

	for (struct candidate *copy = copies; copy < copies + MLS_HEADER_COPIES; copy++) {
		if (copy->status != 0) {
			continue;
		}
		if (!best ||
		    (same_volume(copy, best)
			     ? copy->header.generation > best->header.generation
			     : memcmp(copy->header.uuid, volume->params.uuid, MLS_UUID_SIZE) == 0 &&
				       !mls_is_zero(copy->header.uuid, MLS_UUID_SIZE))) {
			best = copy;
		}
	}
	return best;
}

static int
choose_header(struct mls_volume *volume, struct candidate *copies,
	      struct mls_journal_contents *contents, struct mls_error *error)
{
	const struct candidate *worst = &copies[0];
	struct candidate *candidate;

	while ((candidate = next_candidate(volume, copies))) {
		candidate->status = try_candidate(volume, candidate, contents);
		if (candidate->status == 0) {
			mls_state_set_header(&volume->state, &candidate->header, candidate->block,
					     candidate->volume_key);
			return 0;
		}
		/* An older header must not stand in for a newer one whose journal is in trouble. */
		if (candidate->has_commits) {
			*error = candidate->error;
			return candidate->status;
		}
	}
	for (unsigned i = 1; i < MLS_HEADER_COPIES; i++) {
		worst = mls_refusal_rank(copies[i].status) > mls_refusal_rank(worst->status)
				? &copies[i]
				: worst;
	}
	*error = worst->error;
	return worst->status;
}

static int
refuse_other_volume(const struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	const struct mls_geometry *geometry = &volume->state.header.geometry;

	if (!mls_is_zero(params->uuid, MLS_UUID_SIZE) &&
	    memcmp(params->uuid, volume->state.header.uuid, MLS_UUID_SIZE) != 0) {
		return mls_error_set(error, -EINVAL,
				     "uuid: the base holds another volume; attach the right base, "
				     "or leave the uuid out");
	}
	if (params->block_size != 0 && params->block_size != geometry->block_size) {
		return mls_error_set(error, -EINVAL,
				     "block_size is set at format, and this volume has %" PRIu32
				     "; give that, or leave it out",
				     geometry->block_size);
	}
	if (params->spare_percent != 0 && params->spare_percent != geometry->spare_percent) {
		return mls_error_set(error, -EINVAL,
				     "spare_percent is set at format, and this volume has %" PRIu32
				     "; give that, or leave it out",
				     geometry->spare_percent);
	}
	return 0;
}

int
mls_volume_load(struct mls_volume *volume, struct mls_found *found, struct mls_error *error)
{
	int rc = refuse_other_volume(volume, error);

	if (rc == 0) {
		rc = mls_volume_build(volume, &found->contents.bytes, error);
	}
	mls_encoder_free(&found->contents.bytes);
	if (rc == 0) {
		rc = mls_blocks_recover(volume->state.blocks, volume->params.salvage, error);
	}
	if (rc == 0) {
		rc = mls_state_check_cipher(&volume->state, error);
	}
	if (rc != 0) {
		return rc;
	}
	if (found->journal_cut) {
		mls_blocks_note_salvage_damage(volume->state.blocks, MLS_SALVAGE_JOURNAL);
	}
	rc = mls_state_load_epoch(&volume->state);
	if (rc == -EBADMSG && volume->params.salvage) {
		mls_blocks_note_salvage_damage(volume->state.blocks, MLS_SALVAGE_LINEAGE);
		return 0;
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot read the volume's lineage: %s",
				       rc == -EBADMSG ? "it is damaged" : strerror(-rc))
		       : 0;
}

static void
warn_of_journal(void *arg, uint64_t block)
{
	struct mls_volume *volume = arg;

	mls_blocks_warn(volume->state.blocks,
			"redundancy is reduced: the base refuses to write a copy of the journal, "
			"at byte %" PRIu64 "; move the volume to a sound base",
			(uint64_t)mls_bytes(block));
}

void
mls_volume_prepare_roots(struct mls_volume *volume)
{
	volume->state.copies = (struct mls_header_copies){.disk = &volume->disk,
							  .journal = volume->state.journal,
							  .buffer = volume->state.buffer};
	mls_journal_on_refusal(volume->state.journal, warn_of_journal, volume);
}

int
mls_volume_find(struct mls_volume *volume, struct mls_found *found, struct mls_error *error)
{
	struct candidate copies[MLS_HEADER_COPIES] = {0};
	int rc;

	mls_volume_prepare_roots(volume);
	for (unsigned i = 0; i < MLS_HEADER_COPIES; i++) {
		read_candidate(volume, i, &copies[i]);
	}
	rc = choose_header(volume, copies, &found->contents, error);
	for (unsigned i = 0; i < MLS_HEADER_COPIES; i++) {
		found->journal_cut |= copies[i].journal_cut;
	}
	mls_wipe(copies, sizeof(copies));
	return rc;
}

int
mls_volume_mount(struct mls_volume *volume, struct mls_error *error)
{
	struct mls_found found = {0};
	int rc;

	if (volume->params.format == MLS_FORMAT_FORCE) {
		mls_volume_prepare_roots(volume);
		return mls_volume_format(volume, error);
	}
	rc = mls_volume_find(volume, &found, error);
	if (rc == 0) {
		rc = mls_volume_load(volume, &found, error);
		return rc != 0 ? rc : mls_roster_require_plain(&volume->store, error);
	}
	mls_encoder_free(&found.contents.bytes);
	if (rc != -ENODATA || volume->params.format != MLS_FORMAT_IF_BLANK ||
	    volume->params.read_only) {
		return rc;
	}
	rc = mls_volume_refuse_unless_blank(volume, error);
	return rc != 0 ? rc : mls_volume_format(volume, error);
}
