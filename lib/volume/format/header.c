/* SPDX-License-Identifier: BSD-3-Clause */

/*
 *      0  magic "BDEV_MLS"            64  spare percent (4), tuned (4)
 *      8  format version (4)          72  scale: eight fields of 4
 *     12  required features (4)      104  journal: copy A, copy B, blocks of an area (8 each)
 *     16  write features (4)         128  retired journal: the same
 *     20  block size (4)             152  region count (4), first version (4)
 *     24  UUID (16)                  256  regions: 32 of 32
 *     40  generation (8)            1280  slots: 16 of 144
 *     48  size (8)                  3712  kinds and costs of the slots: 16 of 20
 *     56  base blocks (8)           4032  BLAKE3 of all before, keyed with the header key
 *                                   4064  BLAKE3 of all before
 *
 * The last digest tells damage from a wrong key, and is the one that commits name.
 */

#include "volume/format/header.h"

#include "base/secret.h"
#include "mls/version.h"

#define MAGIC "BDEV_MLS"
#define KNOWN_REQUIRED_FEATURES 0u
#define KNOWN_WRITE_FEATURES 0u

enum {
	AT_VERSION = 8,
	AT_REQUIRED = 12,
	AT_WRITE_FEATURES = 16,
	AT_UUID = 24,
	AT_GENERATION = 40,
	AT_REGIONS = 256,
	AT_SLOTS = AT_REGIONS + 32 * MLS_MAX_REGIONS,
	SLOTS_SIZE = 144 * MLS_KEY_SLOTS,
	AT_KINDS = 3712,
	KINDS_SIZE = 20 * MLS_KEY_SLOTS,
	AT_MAC = MLS_BLOCK_SIZE - 2 * MLS_DIGEST_SIZE,
	AT_DIGEST = MLS_BLOCK_SIZE - MLS_DIGEST_SIZE,
};

_Static_assert(AT_SLOTS + SLOTS_SIZE <= AT_KINDS && AT_KINDS + KINDS_SIZE <= AT_MAC,
	       "the header fits its block");

/* Walks the fields once for both directions, so that the two cannot differ. */
struct transfer {
	uint8_t *block;
	size_t at;
	bool encoding;
};

static void
field(struct transfer *transfer, void *value, size_t size)
{
	if (transfer->encoding) {
		memcpy(transfer->block + transfer->at, value, size);
	} else {
		memcpy(value, transfer->block + transfer->at, size);
	}
	transfer->at += size;
}

static void
journal_fields(struct transfer *transfer, struct mls_journal_layout *layout)
{
	field(transfer, &layout->copy[0], 8);
	field(transfer, &layout->copy[1], 8);
	field(transfer, &layout->area_blocks, 8);
}

/* The kind comes first, since it says how the slot's last 64 bytes are divided. */
static void
slot_fields(struct transfer *transfer, struct mls_slot *slot, unsigned number, uint32_t version)
{
	if (version > 1) {
		transfer->at = AT_KINDS + number * (KINDS_SIZE / MLS_KEY_SLOTS);
		field(transfer, &slot->info.kind, 1);
		field(transfer, &slot->info.passes, 1);
		field(transfer, &slot->info.memory_mib, 2);
		field(transfer, slot->info.salt, MLS_KDF_SALT_SIZE);
	}
	transfer->at = AT_SLOTS + number * (SLOTS_SIZE / MLS_KEY_SLOTS);
	field(transfer, slot->salt, MLS_SALT_SIZE);
	field(transfer, slot->sealed_key, MLS_KEY_SIZE);
	field(transfer, slot->tag, MLS_TAG_SIZE);
	field(transfer, slot->name, mls_slot_name_size(slot));
	field(transfer, slot->masked_key, MLS_KEY_NAME_SIZE - mls_slot_name_size(slot));
}

static void
fields(struct transfer *transfer, struct mls_header *header)
{
	struct mls_geometry *geometry = &header->geometry;
	struct mls_scale *scale = &geometry->scale;
	uint32_t tuned = geometry->tuned;

	transfer->at = AT_WRITE_FEATURES;
	field(transfer, &header->write_features, 4);
	field(transfer, &geometry->block_size, 4);
	field(transfer, header->uuid, MLS_UUID_SIZE);
	field(transfer, &header->generation, 8);
	field(transfer, &geometry->size, 8);
	field(transfer, &geometry->base_blocks, 8);
	field(transfer, &geometry->spare_percent, 4);
	field(transfer, &tuned, 4);
	field(transfer, &scale->memtable_entries, 4);
	field(transfer, &scale->table_leaves, 4);
	field(transfer, &scale->level_ratio, 4);
	field(transfer, &scale->merkle_fanout, 4);
	field(transfer, &scale->segment_blocks, 4);
	field(transfer, &scale->journal_edits, 4);
	field(transfer, &scale->lineage_epochs, 4);
	field(transfer, &scale->data_keys, 4);
	journal_fields(transfer, &geometry->journal);
	journal_fields(transfer, &geometry->retired_journal);
	field(transfer, &geometry->region_count, 4);
	if (geometry->version > 1) {
		field(transfer, &geometry->first_version, 4);
	} else {
		geometry->first_version = 1;
	}
	geometry->tuned = tuned != 0;
	geometry->journal.edit_blocks = scale->journal_edits;

	transfer->at = AT_REGIONS;
	for (struct mls_region *region = geometry->regions; transfer->at < AT_SLOTS; region++) {
		field(transfer, &region->chunk_start, 8);
		field(transfer, &region->chunk_count, 4);
		field(transfer, &region->chunk_blocks, 4);
		field(transfer, &region->data_start, 8);
		field(transfer, &region->segment_count, 4);
		field(transfer, &region->segment_blocks, 4);
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		slot_fields(transfer, &header->slots[i], i, geometry->version);
	}
}

static int
compute_mac(const uint8_t *block, const uint8_t *volume_key, uint8_t *mac)
{
	uint8_t key[MLS_KEY_SIZE];
	int rc = mls_derive(key, volume_key, block + AT_UUID, "header", NULL, 0);

	if (rc == 0) {
		mls_digest_keyed(mac, key, block, AT_MAC);
	}
	mls_wipe(key, sizeof(key));
	return rc;
}

int
mls_header_encode(const struct mls_header *header, const uint8_t *volume_key, uint8_t *block)
{
	struct mls_header copy = *header;
	int rc;

	memset(block, 0, MLS_BLOCK_SIZE);
	memcpy(block, MAGIC, AT_VERSION);
	mls_store(block + AT_VERSION, 4, header->geometry.version);
	fields(&(struct transfer){.block = block, .encoding = true}, &copy);
	rc = compute_mac(block, volume_key, block + AT_MAC);
	mls_digest(block + AT_DIGEST, block, AT_DIGEST);
	return rc;
}

int
mls_header_decode(const uint8_t *block, struct mls_header *header, struct mls_error *error)
{
	uint32_t version = mls_load(block + AT_VERSION, 4);
	uint32_t unknown = mls_load(block + AT_REQUIRED, 4) & ~KNOWN_REQUIRED_FEATURES;
	uint8_t digest[MLS_DIGEST_SIZE];

	if (memcmp(block, MAGIC, AT_VERSION) != 0) {
		return mls_error_set(error, -ENODATA,
				     "there is no volume on the base; to make one, format it");
	}
	if (version == 0 || version > MLS_FORMAT_VERSION) {
		return mls_error_set(
			error, -ENOTSUP,
			"the volume has format version %" PRIu32
			", and this release knows versions 1 to %d; use a later release",
			version, MLS_FORMAT_VERSION);
	}
	mls_digest(digest, block, AT_DIGEST);
	if (memcmp(digest, block + AT_DIGEST, MLS_DIGEST_SIZE) != 0) {
		return mls_error_set(error, -EBADMSG, "the volume's header is damaged");
	}
	if (unknown != 0) {
		return mls_error_set(error, -ENOTSUP,
				     "the volume requires feature flags 0x%" PRIx32
				     ", which this release does not know; use a later release",
				     unknown);
	}
	memset(header, 0, sizeof(*header));
	header->geometry.version = version;
	fields(&(struct transfer){.block = (uint8_t *)block}, header);
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		struct mls_slot *slot = &header->slots[i];
		struct mls_error why;

		slot->name[mls_slot_name_size(slot) - 1] = '\0';
		if (mls_slot_info_check(&slot->info, &why) != 0) {
			return mls_error_set(error, -EBADMSG,
					     "the volume's header is damaged in key slot %u: %s", i,
					     why.message);
		}
	}
	if (!mls_geometry_is_valid(&header->geometry)) {
		return mls_error_set(error, -EBADMSG,
				     "the volume's header is damaged: its geometry is impossible");
	}
	return 0;
}

int
mls_header_require_writable(const struct mls_header *header, struct mls_error *error)
{
	uint32_t unknown = header->write_features & ~KNOWN_WRITE_FEATURES;

	if (unknown == 0) {
		return 0;
	}
	return mls_error_set(
		error, -ENOTSUP,
		"writing to the volume requires feature flags 0x%" PRIx32
		", which this release does not know; use a later release, or read_only",
		unknown);
}

int
mls_header_authenticate(const uint8_t *block, const uint8_t *volume_key)
{
	uint8_t mac[MLS_DIGEST_SIZE];
	int rc = compute_mac(block, volume_key, mac);

	return rc == 0 && !mls_same_secret(mac, block + AT_MAC, MLS_DIGEST_SIZE) ? -EBADMSG : rc;
}

struct mls_header_stamp
mls_header_stamp(const uint8_t *block)
{
	struct mls_header_stamp stamp = {.generation = mls_load(block + AT_GENERATION, 8)};

	memcpy(stamp.digest, block + AT_DIGEST, MLS_DIGEST_SIZE);
	return stamp;
}

void
mls_header_info(const struct mls_header *header, struct mls_info *info)
{
	*info = (struct mls_info){
		.format_version = header->geometry.version,
		.generation = header->generation,
		.block_size = header->geometry.block_size,
		.spare_percent = header->geometry.spare_percent,
		.size_bytes = mls_bytes(header->geometry.size),
		.base_bytes = mls_bytes(header->geometry.base_blocks),
	};
	memcpy(info->uuid, header->uuid, MLS_UUID_SIZE);
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		info->slots[i].used = mls_slot_is_used(&header->slots[i]);
		memcpy(info->slots[i].name, header->slots[i].name, MLS_KEY_NAME_SIZE);
	}
}

int
mls_header_inspect(const void *block, struct mls_info *info, struct mls_error *error)
{
	struct mls_header header;
	int rc = mls_header_decode(block, &header, error);

	if (rc == 0) {
		mls_header_info(&header, info);
	}
	return rc;
}

void
mls_header_erase_slots(void *block)
{
	uint8_t *bytes = block;
	bool sound = mls_header_decode(bytes, &(struct mls_header){0}, NULL) == 0;

	memset(bytes + AT_SLOTS, 0, SLOTS_SIZE);
	memset(bytes + AT_KINDS, 0, KINDS_SIZE);
	if (sound) {
		mls_digest(bytes + AT_DIGEST, bytes, AT_DIGEST);
	}
}
