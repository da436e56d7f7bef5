/* SPDX-License-Identifier: BSD-3-Clause */

/* keygen, add-key, remove-key, rekey and erase. */

#include "commands.h"

#include <strings.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "files.h"
#include "header.h"
#include "key/obtain.h"
#include "key/removal.h"
#include "report.h"
#include "session.h"
#include "terminal.h"

/* Returns the length of the key file, or 0 if there is no such encoding. */
static size_t
encode_key(const char *encoding, const uint8_t *key, char *text)
{
	size_t len = 0;

	if (strcasecmp(encoding, "raw") == 0) {
		memcpy(text, key, MLS_KEY_SIZE);
		return MLS_KEY_SIZE;
	}
	if (strcasecmp(encoding, "base64") == 0) {
		len = (size_t)EVP_EncodeBlock((uint8_t *)text, key, MLS_KEY_SIZE);
	} else if (strcasecmp(encoding, "hex") == 0) {
		for (; len < 2 * MLS_KEY_SIZE; len++) {
			text[len] = "0123456789abcdef"[key[len / 2] >> (len % 2 ? 0 : 4) & 0xf];
		}
	} else {
		return 0;
	}
	text[len] = '\n';
	return len + 1;
}

int
command_keygen(struct ctl *ctl)
{
	const char *encoding = ctl->options.text[OPT_ENCODING] ?: "hex";
	struct keys *keys = ctl->keys;
	struct output output;
	size_t len;
	int rc = random_bytes(ctl, keys->other.bytes, MLS_KEY_SIZE);

	if (rc != 0) {
		return rc;
	}
	len = encode_key(encoding, keys->other.bytes, keys->text);
	if (len == 0) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "--encoding is \"%s\"; it must be hex, base64 or raw",
				     encoding);
	}
	rc = output_open(ctl, &output, ctl->options.path, len);
	if (rc != 0) {
		return rc;
	}
	if (write_fully(output.fd, keys->text, len) != 0) {
		rc = fail_with_errno(ctl, "write to", output.name);
	}
	return output_close(ctl, &output, rc);
}

int
command_add_key(struct ctl *ctl)
{
	int rc = volume_open(ctl, READ_WRITE);

	if (rc != 0) {
		return rc;
	}
	mls_volume_add_slot(ctl->volume, &ctl->keys->other, &ctl->keys->new_slot, &ctl->call);
	rc = volume_wait(ctl);
	if (rc == 0) {
		report_volume(ctl);
	}
	if (rc == 0 && ctl->keys->new_slot.kind == MLS_SLOT_RECOVERY) {
		key_report_recovery(ctl, &ctl->keys->other);
	}
	return rc == -ENOSPC ? -EPERM : rc;
}

int
command_remove_key(struct ctl *ctl)
{
	const char *name = ctl->options.text[OPT_KEY_NAME];
	const struct mls_key *key = name != NULL ? NULL : ctl->keys->given;
	int rc;

	if (ctl->options.old_key.form != KEY_NONE) {
		if (name != NULL) {
			return mls_error_set(&ctl->error, -EINVAL,
					     "give --key-name or the old key itself, not both");
		}
		key = &ctl->keys->other;
	}
	if ((rc = volume_preview(ctl)) != 0 || (rc = removal_check(ctl, key, name)) != 0 ||
	    (rc = volume_open(ctl, READ_WRITE)) != 0) {
		return rc;
	}
	mls_volume_remove_key(ctl->volume, key, name, &ctl->call);
	rc = volume_wait(ctl);
	if (rc == 0) {
		report_volume(ctl);
		print_message(REVOCATION_ADVICE);
	}
	return rc;
}

static int
wait_for_rekey(struct ctl *ctl)
{
	struct mls_stats stats;
	uint64_t total = 0;
	time_t since = 0;
	int rc;

	while ((rc = volume_poll(ctl, &stats)) == 0 && stats.rekey_running) {
		if (work_is_stuck(stats.rekey_status, &since)) {
			return mls_error_set(&ctl->error, -EBADMSG, REKEY_IS_STUCK);
		}
		total = mls_max(total, stats.rekey_remaining_bytes);
		progress_show("rekey", total - stats.rekey_remaining_bytes, total);
	}
	return rc;
}

/* Whoever could write to the volume may have put a passphrase of their own under any label. */
static void
report_unproven_slots(struct ctl *ctl)
{
	json_t *list = report_list(ctl, "unproven_slots");
	struct mls_info info;

	mls_volume_get_info(ctl->volume, &info);
	for (size_t i = 0; i < ctl->options.key_count; i++) {
		int slot = mls_volume_find_slot(ctl->volume, &ctl->keys->given[i]);

		if (slot >= 0) {
			info.slots[slot].used = false;
		}
	}
	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		if (info.slots[i].used) {
			json_array_append_new(list, report_slot(&info, i));
		}
	}
}

int
command_rekey(struct ctl *ctl)
{
	int rc;

	/* --cipher names the new one, not the one that the open is to find. */
	ctl->params.cipher = MLS_CIPHER_UNSPECIFIED;
	rc = volume_open(ctl, READ_WRITE);
	if (rc != 0) {
		return rc;
	}
	/* An unfinished rekey cannot stand in for this one: a key may have been removed since. */
	mls_volume_rekey_to(ctl->volume, ctl->keys->given, ctl->options.key_count,
			    (uint32_t)ctl->options.number[OPT_RATE_MIB],
			    ctl->options.number[OPT_CIPHER], &ctl->call);
	rc = volume_wait(ctl);
	if (rc != 0) {
		return rc;
	}
	rc = wait_for_rekey(ctl);
	if (rc != 0) {
		return mls_error_set(
			&ctl->error, rc,
			"%s; the rekey goes on when the volume is next opened for writing",
			ctl->error.message);
	}
	report_volume(ctl);
	report_unproven_slots(ctl);
	return 0;
}

/* A damaged header may still hold a whole slot. An unknown one may keep them elsewhere. */
static int
confirm_erasure(struct ctl *ctl)
{
	struct header copies[HEADER_COPIES];
	const struct mls_info *info;
	int rc;

	headers_read(ctl, copies);
	rc = headers_newest(ctl, copies, &info);
	if (rc == -ENODATA || rc == -ENOTSUP) {
		return rc;
	}
	return confirm(ctl, "destroy every key slot of %s, and so all its data, for good",
		       ctl->options.image);
}

static int
erase_slots(struct ctl *ctl)
{
	const int fd = mls_file_fd(ctl->file);
	struct header copies[HEADER_COPIES];
	int rc = 0;

	headers_read(ctl, copies);
	for (struct header *copy = copies; copy < copies + HEADER_COPIES; copy++) {
		mls_header_erase_slots(copy->block);
		if (pwrite(fd, copy->block, MLS_BLOCK_SIZE, (off_t)copy->offset) !=
			    MLS_BLOCK_SIZE ||
		    fdatasync(fd) != 0) {
			rc = fail_with_errno(ctl, "erase a header of", ctl->options.image);
		}
	}
	return rc;
}

int
command_erase(struct ctl *ctl)
{
	int rc = ctl->options.key_count > 0 ? volume_preview(ctl) : image_open(ctl, READ_WRITE);

	rc = rc ?: volume_close(ctl) ?: for_each_image(ctl, confirm_erasure);
	if (rc != 0) {
		return rc;
	}
	rc = for_each_image(ctl, erase_slots);
	report_flag(ctl, "erased", rc == 0);
	return rc;
}
