/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/mount.h"

#include "base/secret.h"
#include "volume/build.h"
#include "volume/create.h"
#include "volume/state/epoch.h"

#define READ_TRIES 3u

/* One copy of the header, and how far it led. */
struct candidate {
	uint8_t block[MLS_BLOCK_SIZE];
	struct mls_header header;
	uint8_t volume_key[MLS_KEY_SIZE];
	int status;
	/* Its journal is there, and may have been committed to under it. */
	bool has_commits;
	struct mls_error error;
};

static void
read_candidate(struct mls_volume *volume, uint64_t place, struct candidate *candidate)
{
	const struct mls_device *device = volume->params.device;

	if (place >= device->block_count(volume->params.device)) {
		memset(candidate->block, 0, MLS_BLOCK_SIZE);
	} else {
		unsigned tries = 0;

		while (mls_disk_read(&volume->disk, place, 1, volume->state.buffer) != 0) {
			if (++tries == READ_TRIES) {
				candidate->status =
					mls_error_set(&candidate->error, -EIO,
						      "the base fails to read the volume's header");
				return;
			}
		}
		memcpy(candidate->block, volume->state.buffer, MLS_BLOCK_SIZE);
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
explain_journal(int status, struct mls_error *error)
{
	if (status == -ENODATA || status == -EBADMSG) {
		return mls_error_set(error, -EBADMSG,
				     "the volume's journal is damaged in both copies; restore the "
				     "base from a backup");
	}
	return mls_error_set(error, status, "cannot read the volume's journal: %s",
			     strerror(-status));
}

/* Returns 0 if the journal's last commit names this header. */
static int
try_candidate(struct mls_volume *volume, struct candidate *candidate,
	      struct mls_journal_contents *contents)
{
	const struct mls_geometry *geometry = &candidate->header.geometry;
	const struct mls_header_stamp stamp = mls_header_stamp(candidate->block);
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
	mls_encoder_reset(&contents->bytes);
	mls_journal_place(volume->state.journal, &geometry->journal, candidate->header.uuid,
			  candidate->volume_key);
	rc = mls_journal_recover(volume->state.journal, contents);
	candidate->has_commits = rc != -ENODATA;
	if (rc != 0) {
		return explain_journal(rc, error);
	}
	if (memcmp(&contents->stamp, &stamp, sizeof(stamp)) == 0) {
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

/* Of two reasons for a refusal, the one that tells the user more. */
static int
rank(int status)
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

static int
choose_header(struct mls_volume *volume, struct candidate *copies,
	      struct mls_journal_contents *contents, struct mls_error *error)
{
	bool b_first = copies[1].status == 0 &&
		       (copies[0].status != 0 ||
			copies[1].header.generation > copies[0].header.generation);
	const struct candidate *worst;

	for (unsigned i = 0; i < 2; i++) {
		struct candidate *candidate = &copies[i ^ b_first];

		if (candidate->status != 0) {
			continue;
		}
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
	worst = &copies[rank(copies[1].status) > rank(copies[0].status)];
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

static int
recover(struct mls_volume *volume, struct candidate *copies, struct mls_error *error)
{
	struct mls_journal_contents contents = {0};
	int rc = choose_header(volume, copies, &contents, error);

	mls_wipe(copies, 2 * sizeof(*copies));
	if (rc == 0) {
		rc = refuse_other_volume(volume, error);
	}
	if (rc == 0) {
		rc = mls_volume_build(volume, &contents.bytes, error);
	}
	mls_encoder_free(&contents.bytes);
	if (rc == 0) {
		rc = mls_blocks_recover(volume->state.blocks, volume->params.salvage, error);
	}
	if (rc != 0) {
		return rc;
	}
	rc = mls_state_load_epoch(&volume->state);
	return rc != 0 ? mls_error_set(error, rc, "cannot read the volume's lineage: %s",
				       rc == -EBADMSG ? "it is damaged" : strerror(-rc))
		       : 0;
}

int
mls_volume_mount(struct mls_volume *volume, struct mls_error *error)
{
	struct candidate copies[2] = {0};
	int rc;

	if (volume->params.format == MLS_FORMAT_FORCE) {
		return mls_volume_format(volume, error);
	}
	read_candidate(volume, MLS_HEADER_A_BLOCK, &copies[0]);
	read_candidate(volume, MLS_HEADER_B_BLOCK, &copies[1]);
	if (volume->params.format != MLS_FORMAT_IF_BLANK || volume->params.read_only ||
	    copies[0].status != -ENODATA || copies[1].status != -ENODATA) {
		return recover(volume, copies, error);
	}
	rc = mls_volume_refuse_unless_blank(volume, error);
	return rc != 0 ? rc : mls_volume_format(volume, error);
}
