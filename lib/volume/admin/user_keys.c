/* SPDX-License-Identifier: BSD-3-Clause */

/* Changes to the key slots: adding a key, removing one, and the start of a rekey. */

#include "base/secret.h"
#include "volume/volume.h"

#define NAME(key) (int)MLS_KEY_NAME_SIZE, (key)->name

static int
out_of_means(int status, struct mls_error *error)
{
	return mls_error_set(error, status, "cannot change the keys: %s", strerror(-status));
}

bool
mls_volume_has_key(const struct mls_volume *volume, const struct mls_key *key)
{
	return mls_slot_find(&volume->header, key, NULL) >= 0;
}

static int
add_key(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	const struct mls_key *key = args->data;
	struct mls_header_change change;
	unsigned slot = 0;
	int rc = mls_slot_find(&volume->header, key, NULL);

	if (rc >= 0) {
		return mls_error_set(error, -EEXIST,
				     "the key '%.*s' has a slot already, under the name '%s'",
				     NAME(key), volume->header.slots[rc].name);
	}
	while (slot < MLS_KEY_SLOTS && mls_slot_is_used(&volume->header.slots[slot])) {
		slot++;
	}
	if (slot == MLS_KEY_SLOTS) {
		return mls_error_set(error, -ENOSPC,
				     "all %u key slots are in use; remove a key first",
				     MLS_KEY_SLOTS);
	}
	mls_header_change_init(&change, volume);
	mls_slot_name(&change.header.slots[slot], key);
	rc = rc != -EKEYREJECTED ? rc
				 : mls_slot_seal(&change.header, slot, key, volume->volume_key);
	return rc != 0 ? out_of_means(rc, error) : mls_volume_change_header(volume, &change, error);
}

void
mls_volume_add_key(struct mls_volume *volume, const struct mls_key *key, struct mls_call *call)
{
	mls_volume_call(volume, call, add_key, (struct mls_call_args){.data = key});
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

static int
remove_key(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	const struct mls_key *key = args->data;
	struct mls_header_change change;
	unsigned used = 0;
	int slot = key ? mls_slot_find(&volume->header, key, NULL)
		       : slot_named(&volume->header, args->name ? args->name : "", error);

	if (key && slot == -EKEYREJECTED) {
		return mls_error_set(error, -ENOKEY, "the key '%.*s' has no slot in this volume",
				     NAME(key));
	}
	if (slot < 0) {
		return key ? out_of_means(slot, error) : slot;
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		used += mls_slot_is_used(&volume->header.slots[i]);
	}
	if (used == 1) {
		return mls_error_set(error, -EPERM,
				     "this is the volume's last key, and nothing could open it "
				     "afterwards; add another key first");
	}
	mls_header_change_init(&change, volume);
	change.header.slots[slot] = (struct mls_slot){0};
	return mls_volume_change_header(volume, &change, error);
}

void
mls_volume_remove_key(struct mls_volume *volume, const struct mls_key *key, const char *name,
		      struct mls_call *call)
{
	mls_volume_call(volume, call, remove_key,
			(struct mls_call_args){.data = key, .name = name});
}

static int
reseal_slots(const struct mls_volume *volume, const struct mls_call_args *args,
	     struct mls_header_change *change, struct mls_error *error)
{
	const struct mls_key *keys = args->data;
	bool resealed[MLS_KEY_SLOTS] = {false};
	int rc = mls_random(change->volume_key, MLS_KEY_SIZE);

	for (size_t i = 0; i < args->count && rc == 0; i++) {
		int slot = mls_slot_find(&volume->header, &keys[i], NULL);

		if (slot >= 0) {
			resealed[slot] = true;
			rc = mls_slot_seal(&change->header, slot, &keys[i], change->volume_key);
		} else if (slot != -EKEYREJECTED) {
			rc = slot;
		}
		mls_fiber_pause();
	}
	if (rc != 0) {
		return out_of_means(rc, error);
	}
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (mls_slot_is_used(&volume->header.slots[i]) && !resealed[i]) {
			return mls_error_set(
				error, -ENOKEY,
				"a rekey needs the key of every slot, and the key '%s' of slot %u "
				"is missing; provide it, or remove it from the volume",
				volume->header.slots[i].name, i);
		}
	}
	return 0;
}

/* In the commit that switches the volume key, so that all from then on is under new keys. */
static int
begin_generation(struct mls_volume *volume, void *arg)
{
	struct mls_volume_meta *meta = &volume->meta;

	meta->rekeying = true;
	meta->key_generation++;
	meta->rekey_log_id = volume->store.next_id;
	meta->rekey_rate_mib = *(const uint32_t *)arg;
	mls_volume_save_meta(volume);
	return mls_volume_enter_epoch(volume);
}

static int
switch_keys(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_header_change change;
	uint32_t rate_mib = args->rate_mib;
	int rc;

	mls_header_change_init(&change, volume);
	change.before_cut = begin_generation;
	change.arg = &rate_mib;
	rc = reseal_slots(volume, args, &change, error);
	if (rc == 0) {
		rc = mls_epoch_draw(&volume->next_epoch, volume->header.uuid);
		rc = rc != 0 ? rc : mls_volume_prepare_epoch(volume);
		rc = rc != 0 ? out_of_means(rc, error)
			     : mls_volume_change_header(volume, &change, error);
	}
	mls_epoch_forget(&volume->next_epoch);
	mls_wipe(change.volume_key, MLS_KEY_SIZE);
	return rc;
}

static int
update_anchor(struct mls_volume *volume, const char *otherwise, struct mls_error *error)
{
	struct mls_error why;
	int rc = mls_anchoring_update(volume, &why);

	return rc != 0 ? mls_error_set(error, rc == -EROFS ? rc : -EHOSTUNREACH, "%s: %s",
				       otherwise, why.message)
		       : 0;
}

static int
rekey(struct mls_volume *volume, const struct mls_call_args *args, struct mls_error *error)
{
	int rc = mls_volume_require_writable(volume, error);

	if (rc == 0) {
		rc = mls_rekey_admit(volume, error);
	}
	/* Otherwise rekeys during an outage could push the anchored commit out of the lineage. */
	if (rc == 0 && volume->anchoring.sync_id < volume->epoch_first_sync_id) {
		rc = update_anchor(volume, "the volume key was not replaced", error);
	}
	if (rc == 0) {
		rc = switch_keys(volume, args, error);
	}
	if (rc != 0) {
		return rc;
	}
	mls_blocks_unpin_keys(&volume->blocks);
	mls_keys_retire_older(&volume->blocks.keys, volume->meta.key_generation);
	mls_event_signal(&volume->keys_wanted);
	return update_anchor(
		volume,
		"the volume key was replaced, but until the anchor is updated it would "
		"pass a volume forged with the old one",
		error);
}

void
mls_volume_rekey(struct mls_volume *volume, const struct mls_key *keys, size_t count,
		 uint32_t rate_mib, struct mls_call *call)
{
	mls_volume_call(volume, call, rekey,
			(struct mls_call_args){.data = keys, .count = count, .rate_mib = rate_mib});
}
