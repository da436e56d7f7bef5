/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealing the volume key in a slot, and finding the slot that a key opens. */

#include "base/secret.h"
#include "volume/format/header.h"

/* In secret memory, since this may run on a host's own stack. */
struct workspace {
	struct mls_aead aead;
	uint8_t slot_key[MLS_KEY_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
};

static int
use_slot_key(struct workspace *work, const struct mls_header *header, unsigned slot,
	     const struct mls_key *key)
{
	int rc = mls_derive(work->slot_key, key->bytes, header->uuid, "slot",
			    header->slots[slot].salt, MLS_SALT_SIZE);

	if (rc == 0) {
		mls_aead_init(&work->aead, work->slot_key);
	}
	return rc;
}

void
mls_slot_name(struct mls_slot *slot, const struct mls_key *key)
{
	memset(slot->name, 0, MLS_KEY_NAME_SIZE);
	memcpy(slot->name, key->name, strnlen(key->name, MLS_KEY_NAME_SIZE - 1));
}

int
mls_slot_seal(struct mls_header *header, unsigned slot, const struct mls_key *key,
	      const uint8_t *volume_key)
{
	struct workspace *work = mls_secret_alloc(sizeof(*work));
	int rc = work ? mls_random(header->slots[slot].salt, MLS_SALT_SIZE) : -ENOMEM;

	if (rc == 0) {
		rc = use_slot_key(work, header, slot, key);
	}
	if (rc == 0) {
		mls_aead_seal(&work->aead, &mls_aead_single_use, header->slots[slot].sealed_key,
			      volume_key, MLS_KEY_SIZE, header->slots[slot].tag);
	}
	mls_secret_free(work, sizeof(*work));
	return rc;
}

int
mls_slot_find(const struct mls_header *header, const struct mls_key *key, uint8_t *volume_key)
{
	struct workspace *work = mls_secret_alloc(sizeof(*work));
	int found = work ? -EKEYREJECTED : -ENOMEM;

	for (unsigned i = 0; i < MLS_KEY_SLOTS && found == -EKEYREJECTED; i++) {
		const struct mls_slot *slot = &header->slots[i];

		if (!mls_slot_is_used(slot)) {
			continue;
		}
		if (use_slot_key(work, header, i, key) != 0) {
			found = -ENOMEM;
		} else if (mls_aead_open(&work->aead, &mls_aead_single_use,
					 volume_key ? volume_key : work->volume_key,
					 slot->sealed_key, MLS_KEY_SIZE, slot->tag)) {
			found = (int)i;
		}
	}
	mls_secret_free(work, sizeof(*work));
	return found;
}
