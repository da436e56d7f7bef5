/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The header, one block that is kept twice. Its key slots each hold the volume key, sealed under a
 * key that is derived from a user's key and a random salt, and used that once.
 */

#ifndef MLS_VOLUME_HEADER_H
#define MLS_VOLUME_HEADER_H

#include "crypto/aead.h"
#include "mls/slot.h"
#include "volume/format/geometry.h"

#define MLS_SALT_SIZE 32u

/* All zeroes if it is free. */
struct mls_slot {
	uint8_t salt[MLS_SALT_SIZE];
	uint8_t sealed_key[MLS_KEY_SIZE];
	uint8_t tag[MLS_TAG_SIZE];
	char name[MLS_KEY_NAME_SIZE];
	struct mls_slot_info info;
	/* Unless the kind is MLS_SLOT_KEY: the public key that it is sealed to, encrypted. */
	uint8_t masked_key[MLS_KEY_SIZE];
};

struct mls_header {
	/* Flags that only a writer must know. */
	uint32_t write_features;
	uint8_t uuid[MLS_UUID_SIZE];
	uint64_t generation;
	struct mls_geometry geometry;
	struct mls_slot slots[MLS_KEY_SLOTS];
};

/* Returns 0 or -ENOMEM. */
int mls_header_encode(const struct mls_header *header, const uint8_t *volume_key, uint8_t *block);

/* As mls_header_inspect. Until the block is authenticated, only the slots may be acted on. */
int mls_header_decode(const uint8_t *block, struct mls_header *header, struct mls_error *error);

/* Returns -ENOTSUP if writing could spoil a feature that this release does not know. */
int mls_header_require_writable(const struct mls_header *header, struct mls_error *error);

/* Returns 0, -EBADMSG or -ENOMEM. */
int mls_header_authenticate(const uint8_t *block, const uint8_t *volume_key);

struct mls_header_stamp mls_header_stamp(const uint8_t *block);
void mls_header_info(const struct mls_header *header, struct mls_info *info);

static inline bool
mls_slot_is_used(const struct mls_slot *slot)
{
	return !mls_is_zero(slot->salt, MLS_SALT_SIZE);
}

static inline size_t
mls_slot_name_size(const struct mls_slot *slot)
{
	return slot->info.kind == MLS_SLOT_KEY ? MLS_KEY_NAME_SIZE : MLS_SHORT_NAME_SIZE;
}

/* As mls_slot_info_check, for a new slot of a volume of that format version. */
int mls_slot_admit(const struct mls_slot_info *slot, uint64_t version, struct mls_error *error);

/* Fills MLS_KEY_SLOTS elements. */
void mls_slot_list(const struct mls_header *header, struct mls_slot_info *slots);

/* This and the next need the slot's `info` set. */
void mls_slot_name(struct mls_slot *slot, const struct mls_key *key);

/* In a fiber. Returns 0, -EIO or -ENOMEM. The name is left as it is. */
int mls_slot_seal(struct mls_header *header, unsigned number, const struct mls_key *key,
		  const uint8_t *volume_key);

/* The same with no user's key, for a slot of an authenticated header. Not for MLS_SLOT_KEY. */
int mls_slot_reseal(struct mls_header *header, unsigned number, const uint8_t *old_volume_key,
		    const uint8_t *volume_key);

/* The slot that a key opens, or -EKEYREJECTED or -ENOMEM. `volume_key` may be NULL. */
int mls_slot_find(const struct mls_header *header, const struct mls_key *key, uint8_t *volume_key);

#endif
