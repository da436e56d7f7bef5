/* SPDX-License-Identifier: BSD-3-Clause */

/* add-key, remove-key and rekey, on an open volume. */

#include "../commands.h"

#include "mls/cipher.h"

#include "../key/obtain.h"
#include "../key/removal.h"
#include "../report.h"
#include "../session.h"
#include "../terminal.h"
#include "online.h"

static json_t *
new_slot_params(const char *label, const struct mls_slot_info *slot)
{
	json_t *params =
		json_pack("{ss ss}", "key_name", label, "kind", mls_slot_kind_name(slot->kind));
	char salt[2 * MLS_KDF_SALT_SIZE + 1];

	if (slot->kind == MLS_SLOT_PASSPHRASE) {
		for (size_t i = 0; i < MLS_KDF_SALT_SIZE; i++) {
			sprintf(salt + 2 * i, "%02x", slot->salt[i]);
		}
		json_object_update_new(params,
				       json_pack("{si si ss}", "passes", slot->passes, "memory_mib",
						 slot->memory_mib, "salt", salt));
	}
	return params;
}

int
online_add_key(struct ctl *ctl)
{
	const struct keys *keys = ctl->keys;
	struct online online;
	int rc = online_begin(ctl, &online);

	rc = rc
		     ?: client_lend_key(ctl, online.record.name, &keys->other, keys->other.name,
					&online.other);
	rc = rc
		     ?: online_call(ctl, &online, "bdev_mls_add_key",
				    new_slot_params(online.other.label, &keys->new_slot));
	if (rc == 0) {
		rc = online_report(ctl, &online);
		if (keys->new_slot.kind == MLS_SLOT_RECOVERY) {
			key_report_recovery(ctl, &keys->other);
		}
	}
	return online_end(ctl, &online, rc == -ENOSPC ? -EPERM : rc);
}

int
online_remove_key(struct ctl *ctl)
{
	const char *label = ctl->options.text[OPT_KEY_NAME];
	const bool has_old_key = ctl->options.old_key.form != KEY_NONE;
	const struct mls_key *key = has_old_key ? &ctl->keys->other : ctl->keys->given;
	struct online online;
	int rc;

	if (has_old_key && label != NULL) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "give --key-name or the old key itself, not both");
	}
	rc = online_begin(ctl, &online) ?: removal_check(ctl, label != NULL ? NULL : key, label);
	if (rc == 0 && label == NULL) {
		rc = client_lend_key(ctl, online.record.name, key, "/old", &online.other);
	}
	rc = rc
		     ?: online_call(
				ctl, &online, "bdev_mls_remove_key",
				json_pack("{ss sb}", "key_name", label ?: "/old", "force", true));
	rc = rc ?: online_report(ctl, &online);
	if (rc == 0) {
		print_message(REVOCATION_ADVICE);
	}
	return online_end(ctl, &online, rc);
}

/* Whoever could write to the volume may have put a passphrase of their own under any label. */
static json_t *
unproven_slots(const struct online *online)
{
	json_t *list = json_array(), *slot;
	size_t i;

	json_array_foreach(json_object_get(online->header, "key_slots"), i, slot)
	{
		if (json_array_size(json_object_get(slot, "opened_by")) == 0) {
			json_array_append_new(list, json_pack("{sO sO}", "slot",
							      json_object_get(slot, "slot"), "name",
							      json_object_get(slot, "name")));
		}
	}
	return list;
}

static int
wait_for_rekey(struct ctl *ctl, struct online *online)
{
	uint64_t total = 0;
	time_t since = 0;
	int rc;

	while ((rc = online_poll(ctl, online)) == 0 &&
	       stats_figure(online->stats, "rekey", "running") != 0) {
		const uint64_t left = stats_figure(online->stats, "rekey", "remaining_bytes");

		if (work_is_stuck(stats_figure(online->stats, "rekey", "status"), &since)) {
			rc = mls_error_set(&ctl->error, -EBADMSG, REKEY_IS_STUCK);
			break;
		}
		total = mls_max(total, left);
		progress_show("rekey", total - left, total);
	}
	return rc == 0 ? 0
		       : mls_error_set(&ctl->error, rc, "%s; the rekey goes on in the background",
				       ctl->error.message);
}

int
online_rekey(struct ctl *ctl)
{
	const json_int_t rate = (json_int_t)ctl->options.number[OPT_RATE_MIB];
	struct online online;
	int rc = online_begin(ctl, &online);
	json_t *unproven = unproven_slots(&online);

	rc = rc
		     ?: online_call(ctl, &online, "bdev_mls_rekey",
				    json_pack("{sI ss*}", "rate_mib", rate, "cipher",
					      mls_cipher_name(ctl->options.number[OPT_CIPHER])));
	online_release(ctl, &online);
	rc = rc ?: wait_for_rekey(ctl, &online) ?: online_report(ctl, &online);
	if (rc == 0) {
		json_object_set(ctl->report, "unproven_slots", unproven);
	}
	json_decref(unproven);
	return online_end(ctl, &online, rc);
}
