/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/create.h"

#include "base/secret.h"
#include "volume/build.h"
#include "volume/freshness/takeover.h"
#include "volume/state/blank.h"
#include "volume/state/epoch.h"
#include "volume/state/provision.h"

int
mls_volume_refuse_unless_blank(struct mls_volume *volume, struct mls_error *error)
{
	uint64_t blocks = volume->params.device->block_count(volume->params.device);
	int rc = mls_base_is_blank(&volume->disk, blocks);

	if (rc == -ENODATA) {
		return mls_error_set(error, rc,
				     "the base is not blank, and holds no volume; to destroy what "
				     "it holds, format with force");
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot tell whether the base is blank: %s",
				       strerror(-rc))
		       : 0;
}

/* Completes a header that has its geometry, and makes it the live one. */
static int
make_header(struct mls_volume *volume, struct mls_header *header)
{
	const struct mls_volume_params *params = &volume->params;
	uint8_t volume_key[MLS_KEY_SIZE];
	uint8_t block[MLS_BLOCK_SIZE];
	int rc = mls_random(volume_key, MLS_KEY_SIZE);

	memcpy(header->uuid, params->uuid, MLS_UUID_SIZE);
	if (rc == 0 && mls_is_zero(header->uuid, MLS_UUID_SIZE)) {
		/* Version 4, variant 1. */
		rc = mls_random(header->uuid, MLS_UUID_SIZE);
		header->uuid[6] = (header->uuid[6] & 0x0f) | 0x40;
		header->uuid[8] = (header->uuid[8] & 0x3f) | 0x80;
	}
	if (params->first_slot) {
		header->slots[0].info = *params->first_slot;
	}
	mls_slot_name(&header->slots[0], params->key);
	rc = rc != 0 ? rc : mls_slot_seal(header, 0, params->key, volume_key);
	rc = rc != 0 ? rc : mls_header_encode(header, volume_key, block);
	if (rc == 0) {
		mls_state_set_header(&volume->state, header, block, volume_key);
		mls_journal_place(volume->state.journal, &header->geometry.journal, header->uuid,
				  volume_key);
	}
	mls_wipe(volume_key, sizeof(volume_key));
	return rc;
}

/* The old headers go first and the new ones last, so a crash leaves no volume or a whole one. */
static int
write_volume(struct mls_volume *volume)
{
	static const uint64_t places[] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK};
	int rc;

	memset(volume->state.buffer, 0, MLS_BLOCK_SIZE);
	rc = mls_disk_write(&volume->disk, MLS_CAUSE_JOURNAL, MLS_HEADER_SPARE_BLOCK, 1,
			    volume->state.buffer);
	if (rc == 0) {
		rc = mls_disk_write_twice(&volume->disk, MLS_CAUSE_JOURNAL, places, 1,
					  volume->state.buffer);
	}
	if (rc == 0) {
		rc = mls_disk_flush(&volume->disk);
	}
	if (rc == 0) {
		rc = mls_state_provision_format(&volume->state);
	}
	if (rc == 0) {
		rc = mls_blocks_format(volume->state.blocks);
	}
	if (rc == 0) {
		rc = mls_state_draw_epoch(&volume->state);
	}
	if (rc == 0) {
		rc = mls_state_begin_epoch(&volume->state);
	}
	for (unsigned i = 0; i < 2 && rc == 0; i++) {
		rc = mls_state_write_header(&volume->state, places[i], volume->state.header_block);
	}
	return rc;
}

int
mls_volume_format(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	struct mls_header header = {.generation = 1};
	struct mls_geometry *geometry = &header.geometry;
	int rc;

	geometry->version = params->format_version;
	geometry->block_size = params->block_size ? params->block_size : MLS_BLOCK_SIZE;
	geometry->spare_percent =
		params->spare_percent ? params->spare_percent : MLS_DEFAULT_SPARE_PERCENT;
	rc = mls_geometry_plan(geometry, params->device->block_count(params->device),
			       params->tuning, error);
	if (rc == 0 && params->receipt) {
		rc = mls_error_set(
			error, -ESTALE,
			"rollback: the base is blank, but the receipt is of a volume; attach the "
			"right base, or leave the receipt out to make a new volume");
	}
	if (rc == 0) {
		rc = mls_anchor_before_format(&volume->anchoring, error);
	}
	if (rc != 0) {
		return rc;
	}
	rc = make_header(volume, &header);
	if (rc == 0) {
		rc = mls_volume_build(volume, NULL, error);
	}
	if (rc == 0) {
		rc = write_volume(volume);
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot format the base: %s", strerror(-rc)) : 0;
}
