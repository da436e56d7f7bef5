/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sealing the volume key in a slot, and finding the slot that a key opens.
 *
 * A slot of the kind "key" is sealed under the user's key. The others are sealed to an X25519 key
 * pair that is derived from it, and their salt is the sealer's one-time public key. So a rekey can
 * seal a new volume key for a passphrase that is not at hand, and whoever knew the old volume key
 * learns nothing that opens the new slot.
 *
 * Whoever has the pair's public key can seal a volume key of their own to it. It is therefore a
 * secret too, and is stored under the volume key.
 */

#include "base/secret.h"
#include "crypto/agree.h"
#include "volume/format/header.h"

/* In secret memory, since this may run on a host's own stack. */
struct workspace {
	struct mls_aead aead;
	uint8_t slot_key[MLS_KEY_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
	uint8_t private_key[MLS_KEY_SIZE];
	uint8_t public_key[MLS_KEY_SIZE];
	uint8_t shared[MLS_KEY_SIZE];
	uint8_t agreed[MLS_KEY_SIZE];
	uint8_t mask[MLS_KEY_SIZE];
};

void
mls_slot_name(struct mls_slot *slot, const struct mls_key *key)
{
	size_t len = strnlen(key->name, mls_slot_name_size(slot) - 1);

	/* Between two UTF-8 characters. */
	while (len > 0 && ((uint8_t)key->name[len] & 0xc0) == 0x80) {
		len--;
	}
	memset(slot->name, 0, MLS_KEY_NAME_SIZE);
	memcpy(slot->name, key->name, len);
}

static int
use_slot_key(struct workspace *work, const uint8_t *uuid, const struct mls_slot *slot,
	     const uint8_t *secret)
{
	int rc = mls_derive(work->slot_key, secret, uuid, "slot", slot->salt, MLS_SALT_SIZE);

	if (rc == 0) {
		mls_aead_init(&work->aead, work->slot_key);
	}
	return rc;
}

static int
derive_pair(struct workspace *work, const uint8_t *uuid, const struct mls_key *key)
{
	int rc = mls_derive(work->private_key, key->bytes, uuid, "slot pair", NULL, 0);

	return rc != 0 ? rc : mls_agree_public(work->public_key, work->private_key);
}

/* `work->private_key` is that of either side, and `peer` the other's public key. */
static int
use_agreed_key(struct workspace *work, const uint8_t *uuid, const struct mls_slot *slot,
	       const uint8_t *peer)
{
	int rc = mls_agree(work->shared, work->private_key, peer);

	if (rc == 0) {
		rc = mls_derive(work->agreed, work->shared, uuid, "slot agreement",
				work->public_key, MLS_KEY_SIZE);
	}
	return rc != 0 ? rc : use_slot_key(work, uuid, slot, work->agreed);
}

/* Hides or uncovers a public key. The header's MAC authenticates it. */
static int
apply_mask(struct workspace *work, const uint8_t *uuid, const struct mls_slot *slot,
	   const uint8_t *volume_key, uint8_t *to, const uint8_t *from)
{
	int rc = mls_derive(work->mask, volume_key, uuid, "slot mask", slot->salt, MLS_SALT_SIZE);

	for (unsigned i = 0; i < MLS_KEY_SIZE && rc == 0; i++) {
		to[i] = from[i] ^ work->mask[i];
	}
	return rc;
}

/* Makes ready to seal `slot` to `work->public_key`. */
static int
address_slot(struct workspace *work, const uint8_t *uuid, struct mls_slot *slot,
	     const uint8_t *volume_key)
{
	int rc = mls_random(work->private_key, MLS_KEY_SIZE);

	rc = rc != 0 ? rc : mls_agree_public(slot->salt, work->private_key);
	rc = rc != 0 ? rc
		     : apply_mask(work, uuid, slot, volume_key, slot->masked_key, work->public_key);
	return rc != 0 ? rc : use_agreed_key(work, uuid, slot, work->public_key);
}

/* Seals if `rc` is 0, and frees the workspace. */
static int
finish_seal(struct workspace *work, struct mls_slot *slot, const uint8_t *volume_key, int rc)
{
	if (rc == 0) {
		mls_aead_seal(&work->aead, &mls_aead_single_use, slot->sealed_key, volume_key,
			      MLS_KEY_SIZE, slot->tag);
	}
	mls_secret_free(work, sizeof(*work));
	return rc;
}

int
mls_slot_seal(struct mls_header *header, unsigned number, const struct mls_key *key,
	      const uint8_t *volume_key)
{
	struct workspace *work = mls_secret_alloc(sizeof(*work));
	struct mls_slot *slot = &header->slots[number];
	int rc;

	if (!work) {
		return -ENOMEM;
	}
	if (slot->info.kind == MLS_SLOT_KEY) {
		rc = mls_random(slot->salt, MLS_SALT_SIZE);
		rc = rc != 0 ? rc : use_slot_key(work, header->uuid, slot, key->bytes);
	} else {
		rc = derive_pair(work, header->uuid, key);
		rc = rc != 0 ? rc : address_slot(work, header->uuid, slot, volume_key);
	}
	return finish_seal(work, slot, volume_key, rc);
}

int
mls_slot_reseal(struct mls_header *header, unsigned number, const uint8_t *old_volume_key,
		const uint8_t *volume_key)
{
	struct workspace *work = mls_secret_alloc(sizeof(*work));
	struct mls_slot *slot = &header->slots[number];
	int rc;

	assert(slot->info.kind != MLS_SLOT_KEY);
	if (!work) {
		return -ENOMEM;
	}
	rc = apply_mask(work, header->uuid, slot, old_volume_key, work->public_key,
			slot->masked_key);
	rc = rc != 0 ? rc : address_slot(work, header->uuid, slot, volume_key);
	return finish_seal(work, slot, volume_key, rc);
}

static int
open_slot(struct workspace *work, const uint8_t *uuid, const struct mls_slot *slot,
	  const struct mls_key *key, uint8_t *volume_key)
{
	int rc;

	if (slot->info.kind == MLS_SLOT_KEY) {
		rc = use_slot_key(work, uuid, slot, key->bytes);
	} else {
		rc = mls_is_zero(work->public_key, MLS_KEY_SIZE) ? derive_pair(work, uuid, key) : 0;
		rc = rc != 0 ? rc : use_agreed_key(work, uuid, slot, slot->salt);
	}
	if (rc == 0 && !mls_aead_open(&work->aead, &mls_aead_single_use, volume_key,
				      slot->sealed_key, MLS_KEY_SIZE, slot->tag)) {
		rc = -EKEYREJECTED;
	}
	return rc;
}

int
mls_slot_find(const struct mls_header *header, const struct mls_key *key, uint8_t *volume_key)
{
	struct workspace *work = mls_secret_alloc(sizeof(*work));
	int found = work ? -EKEYREJECTED : -ENOMEM;

	for (unsigned i = 0; i < MLS_KEY_SLOTS && found == -EKEYREJECTED; i++) {
		if (mls_slot_is_used(&header->slots[i])) {
			int rc = open_slot(work, header->uuid, &header->slots[i], key,
					   volume_key ? volume_key : work->volume_key);

			found = rc == 0 ? (int)i : rc;
		}
	}
	mls_secret_free(work, sizeof(*work));
	return found;
}

void
mls_slot_list(const struct mls_header *header, struct mls_slot_info *slots)
{
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		slots[i] = mls_slot_is_used(&header->slots[i]) ? header->slots[i].info
							       : (struct mls_slot_info){0};
	}
}

int
mls_header_inspect_slots(const void *block, struct mls_slot_info *slots, struct mls_error *error)
{
	struct mls_header header;
	int rc = mls_header_decode(block, &header, error);

	if (rc == 0) {
		mls_slot_list(&header, slots);
	}
	return rc;
}

int
mls_header_find_slot(const void *block, const struct mls_key *key)
{
	struct mls_header header;
	int rc = mls_header_decode(block, &header, NULL);

	return rc != 0 ? rc : mls_slot_find(&header, key, NULL);
}
