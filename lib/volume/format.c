/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a new volume. */

#include "volume/volume.h"

#define BLANK_BLOCKS (MLS_MIB / MLS_BLOCK_SIZE)

static int
is_blank(struct mls_disk *disk, uint8_t *buffer, uint64_t first, uint64_t end)
{
	for (uint64_t block = first; block < end; block += MLS_DEVICE_MAX_BLOCKS) {
		uint64_t count = mls_min(end - block, MLS_DEVICE_MAX_BLOCKS);

		if (mls_disk_read(disk, block, count, buffer) != 0) {
			return -EIO;
		}
		if (!mls_is_zero(buffer, mls_bytes(count))) {
			return -ENODATA;
		}
	}
	return 0;
}

int
mls_volume_refuse_unless_blank(struct mls_volume *volume, struct mls_error *error)
{
	uint64_t blocks = volume->params.device->block_count(volume->params.device);
	uint8_t *buffer = mls_disk_alloc(&volume->disk, MLS_DEVICE_MAX_BLOCKS);
	int rc =
		buffer ? is_blank(&volume->disk, buffer, 0, mls_min(blocks, MLS_HEADER_B_BLOCK + 1))
		       : -ENOMEM;

	if (rc == 0) {
		rc = is_blank(&volume->disk, buffer, blocks - mls_min(blocks, BLANK_BLOCKS),
			      blocks);
	}
	mls_disk_free(&volume->disk, buffer);
	if (rc == -ENODATA) {
		return mls_error_set(error, rc,
				     "the base is not blank, and holds no volume; to destroy what "
				     "it holds, format with force");
	}
	return rc != 0 ? mls_error_set(error, rc, "cannot tell whether the base is blank: %s",
				       strerror(-rc))
		       : 0;
}

static int
make_header(struct mls_volume *volume)
{
	const struct mls_volume_params *params = &volume->params;
	struct mls_header *header = &volume->header;
	int rc = mls_random(volume->volume_key, MLS_KEY_SIZE);

	memcpy(header->uuid, params->uuid, MLS_UUID_SIZE);
	if (rc == 0 && mls_is_zero(header->uuid, MLS_UUID_SIZE)) {
		/* Version 4, variant 1. */
		rc = mls_random(header->uuid, MLS_UUID_SIZE);
		header->uuid[6] = (header->uuid[6] & 0x0f) | 0x40;
		header->uuid[8] = (header->uuid[8] & 0x3f) | 0x80;
	}
	header->generation = 1;
	mls_slot_name(&header->slots[0], params->key);
	if (rc == 0) {
		rc = mls_slot_seal(header, 0, params->key, volume->volume_key);
	}
	return rc != 0 ? rc : mls_header_encode(header, volume->volume_key, volume->header_block);
}

/* The old headers go first and the new ones last, so a crash leaves no volume or a whole one. */
static int
write_volume(struct mls_volume *volume)
{
	static const uint64_t places[] = {MLS_HEADER_A_BLOCK, MLS_HEADER_B_BLOCK};
	int rc;

	memset(volume->buffer, 0, MLS_BLOCK_SIZE);
	rc = mls_disk_write_twice(&volume->disk, MLS_CAUSE_JOURNAL, places, 1, volume->buffer);
	if (rc == 0) {
		rc = mls_disk_flush(&volume->disk);
	}
	if (rc == 0) {
		rc = mls_blocks_format(&volume->blocks);
	}
	if (rc == 0) {
		rc = mls_epoch_draw(&volume->next_epoch, volume->header.uuid);
	}
	if (rc == 0) {
		rc = mls_volume_begin_epoch(volume);
	}
	for (unsigned i = 0; i < 2 && rc == 0; i++) {
		rc = mls_volume_write_header(volume, places[i], volume->header_block);
	}
	return rc;
}

int
mls_volume_format(struct mls_volume *volume, struct mls_error *error)
{
	const struct mls_volume_params *params = &volume->params;
	struct mls_geometry *geometry = &volume->header.geometry;
	int rc;

	volume->header = (struct mls_header){0};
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
		rc = mls_anchor_before_format(volume, error);
	}
	if (rc != 0) {
		return rc;
	}
	rc = make_header(volume);
	if (rc == 0) {
		mls_journal_place(volume->journal, &geometry->journal, volume->header.uuid,
				  volume->volume_key);
		rc = mls_volume_build(volume, NULL, error);
	}
	if (rc == 0) {
		rc = write_volume(volume);
	}
	volume->formatted = rc == 0;
	return rc != 0 ? mls_error_set(error, rc, "cannot format the base: %s", strerror(-rc)) : 0;
}
