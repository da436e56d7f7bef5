/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/user_keys.h"

#include "base/secret.h"
#include "volume/admin/rekey.h"
#include "volume/state/cipher.h"
#include "volume/state/epoch.h"

#define NAME(key) (int)MLS_KEY_NAME_SIZE, (key)->name

static int
out_of_means(int status, struct mls_error *error)
{
	return mls_error_set(error, status, "cannot change the keys: %s", strerror(-status));
}

int
mls_admin_add_key(struct mls_admin *admin, const struct mls_call_args *args,
		  struct mls_error *error)
{
	const struct mls_key *key = args->data;
	struct mls_header_change change;
	unsigned slot = 0;
	int rc = mls_slot_admit(args->slot, admin->state->header.geometry.version, error);

	if (rc != 0) {
		return rc;
	}
	rc = mls_slot_find(&admin->state->header, key, NULL);
	if (rc >= 0) {
		return mls_error_set(error, -EEXIST,
				     "the key '%.*s' has a slot already, under the name '%s'",
				     NAME(key), admin->state->header.slots[rc].name);
	}
	while (slot < MLS_KEY_SLOTS && mls_slot_is_used(&admin->state->header.slots[slot])) {
		slot++;
	}
	if (slot == MLS_KEY_SLOTS) {
		return mls_error_set(error, -ENOSPC,
				     "all %u key slots are in use; remove a key first",
				     MLS_KEY_SLOTS);
	}
	mls_header_change_init(&change, admin->state);
	change.header.slots[slot] = (struct mls_slot){.info = *args->slot};
	mls_slot_name(&change.header.slots[slot], key);
	rc = rc != -EKEYREJECTED
		     ? rc
		     : mls_slot_seal(&change.header, slot, key, admin->state->volume_key);
	return rc != 0 ? out_of_means(rc, error) : mls_admin_change_header(admin, &change, error);
}

static int
slot_named(const struct mls_header *header, const char *name, struct mls_error *error)
{
	int found = -1;

	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (!mls_slot_is_used(&header->slots[i]) ||
		    strncmp(header->slots[i].name, name, MLS_KEY_NAME_SIZE - 1) != 0) {
			continue;
		}
		if (found >= 0) {
			return mls_error_set(
				error, -ENOKEY,
				"more than one key slot is named '%s'; give the key itself", name);
		}
		found = (int)i;
	}
	return found >= 0 ? found
			  : mls_error_set(error, -ENOKEY, "no key slot is named '%s'", name);
}

int
mls_admin_remove_key(struct mls_admin *admin, const struct mls_call_args *args,
		     struct mls_error *error)
{
	const struct mls_key *key = args->data;
	struct mls_header_change change;
	unsigned used = 0;
	int slot = key ? mls_slot_find(&admin->state->header, key, NULL)
		       : slot_named(&admin->state->header, args->name ? args->name : "", error);

	if (key && slot == -EKEYREJECTED) {
		return mls_error_set(error, -ENOKEY, "the key '%.*s' has no slot in this volume",
				     NAME(key));
	}
	if (slot < 0) {
		return key ? out_of_means(slot, error) : slot;
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		used += mls_slot_is_used(&admin->state->header.slots[i]);
	}
	if (used == 1) {
		return mls_error_set(error, -EPERM,
				     "this is the volume's last key, and nothing could open it "
				     "afterwards; add another key first");
	}
	mls_header_change_init(&change, admin->state);
	change.header.slots[slot] = (struct mls_slot){0};
	return mls_admin_change_header(admin, &change, error);
}

static int
reseal_slots(const struct mls_admin *admin, const struct mls_call_args *args,
	     struct mls_header_change *change, struct mls_error *error)
{
	const struct mls_key *keys = args->data;
	bool resealed[MLS_KEY_SLOTS] = {false};
	int rc = mls_random(change->volume_key, MLS_KEY_SIZE);

	for (size_t i = 0; i < args->count && rc == 0; i++) {
		int slot = mls_slot_find(&admin->state->header, &keys[i], NULL);

		if (slot >= 0) {
			resealed[slot] = true;
			rc = mls_slot_seal(&change->header, slot, &keys[i], change->volume_key);
		} else if (slot != -EKEYREJECTED) {
			rc = slot;
		}
		mls_fiber_pause();
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS && rc == 0; i++) {
		const struct mls_slot *slot = &admin->state->header.slots[i];

		if (!mls_slot_is_used(slot) || resealed[i]) {
			continue;
		}
		if (slot->info.kind == MLS_SLOT_KEY) {
			return mls_error_set(
				error, -ENOKEY,
				"a rekey needs every key that is no passphrase or recovery key, "
				"and the key '%s' of slot %u is missing; provide it, or remove it "
				"from the volume",
				slot->name, i);
		}
		rc = mls_slot_reseal(&change->header, i, admin->state->volume_key,
				     change->volume_key);
		mls_fiber_pause();
	}
	return rc != 0 ? out_of_means(rc, error) : 0;
}

struct generation {
	struct mls_volume_state *state;
	uint32_t rate_mib;
	enum mls_data_cipher cipher;
};

/* In the commit that switches the volume key, so that all from then on is under new keys. */
static int
begin_generation(void *arg)
{
	const struct generation *generation = arg;
	struct mls_volume_state *state = generation->state;
	struct mls_volume_meta meta = state->meta;

	meta.rekeying = true;
	meta.key_generation++;
	meta.rekey_log_id = state->store->next_id;
	meta.rekey_rate_mib = generation->rate_mib;
	if (generation->cipher != MLS_CIPHER_UNSPECIFIED) {
		meta.cipher = generation->cipher;
	}
	mls_state_set_meta(state, meta);
	return mls_state_enter_epoch(state);
}

static int
switch_keys(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_header_change change;
	struct generation generation = {admin->state, args->rate_mib, args->cipher};
	int rc;

	mls_header_change_init(&change, admin->state);
	change.extra =
		(struct mls_commit_stages){.before_cut = begin_generation, .arg = &generation};
	rc = reseal_slots(admin, args, &change, error);
	if (rc == 0) {
		rc = mls_state_draw_epoch(admin->state);
		rc = rc != 0 ? rc : mls_state_prepare_epoch(admin->state);
		rc = rc != 0 ? out_of_means(rc, error)
			     : mls_admin_change_header(admin, &change, error);
	}
	mls_state_forget_epoch(admin->state);
	mls_wipe(change.volume_key, MLS_KEY_SIZE);
	return rc;
}

static int
update_anchor(struct mls_admin *admin, const char *otherwise, struct mls_error *error)
{
	struct mls_error why;
	int rc = mls_anchoring_update(admin->anchoring, &why);

	return rc != 0 ? mls_error_set(error, rc == -EROFS ? rc : -EHOSTUNREACH, "%s: %s",
				       otherwise, why.message)
		       : 0;
}

int
mls_admin_rekey(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	int rc = mls_state_require_writable(admin->state, error);

	if (rc == 0) {
		rc = mls_cipher_admit(args->cipher, admin->state->header.geometry.version, error);
	}
	if (rc == 0) {
		rc = mls_rekey_admit(admin, error);
	}
	/* Otherwise rekeys during an outage could push the anchored commit out of the lineage. */
	if (rc == 0 && admin->anchoring->sync_id < admin->state->epoch_first_sync_id) {
		rc = update_anchor(admin, "the volume key was not replaced", error);
	}
	if (rc == 0) {
		rc = switch_keys(admin, args, error);
	}
	if (rc != 0) {
		return rc;
	}
	mls_blocks_unpin_keys(admin->state->blocks);
	mls_blocks_retire_older_keys(admin->state->blocks, admin->state->meta.key_generation);
	mls_event_signal(&admin->keys_wanted);
	return update_anchor(
		admin,
		"the volume key was replaced, but until the anchor is updated it would "
		"pass a volume forged with the old one",
		error);
}
