/* SPDX-License-Identifier: BSD-3-Clause */

#include "online.h"

#include <sys/stat.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "../mirror/served.h"
#include "../report.h"
#include "../session.h"
#include "../terminal.h"

#define POLL_US 100000

/* These say how to open a volume, which is past. */
#define OPENING_OPTIONS                                                                            \
	(OPT(ANCHOR) | OPT(ACCEPT_ROLLBACK) | OPT(IGNORE_ANCHOR) | OPT(MIRROR) |                   \
	 OPT(ALLOW_DEGRADED))

static bool
is_another_image(const char *path, const struct record *record)
{
	struct stat here, image;

	return strchr(path, '/') == NULL && stat(path, &here) == 0 && !S_ISDIR(here.st_mode) &&
	       (stat(record->image.text, &image) != 0 || here.st_dev != image.st_dev ||
		here.st_ino != image.st_ino);
}

int
online_resolve(struct ctl *ctl, const struct command *command)
{
	static struct record record;
	struct options *options = &ctl->options;
	const char *operand = options->image;
	int rc;

	/* To the other commands, /dev/mls/NAME is a device like any other. */
	if (operand == NULL || !record_exists(command->run_online ? name_of(operand) : operand)) {
		return 0;
	}
	rc = record_read(ctl, name_of(operand), &record);
	if (rc != 0) {
		return rc;
	}
	if (is_another_image(operand, &record)) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"%s is both a file and an open volume; write ./%s or " LINK_FOLDER "/%s",
			operand, operand, operand);
	}
	if (command->run_online == NULL) {
		return mls_error_set(
			&ctl->error, -EBUSY,
			"%s is an open volume, and %s needs a closed one: close it and "
			"give %s, or write ./%s for a file",
			operand, command->name, record.image.text, operand);
	}
	for (int id = 0; id < OPT_COUNT; id++) {
		if (options->text[id] != NULL && (OPENING_OPTIONS & OPT_BIT(id)) != 0) {
			return mls_error_set(&ctl->error, -EINVAL,
					     "%s is open already, so leave --%s out", record.name,
					     option_name(id));
		}
	}
	options->served = record.name;
	options->image = record.image.text;
	options->own_keys = true;
	return 0;
}

static int
call_for_result(struct ctl *ctl, const struct online *online, const char *method, json_t *params,
		json_t **result)
{
	json_object_set_new(params, "name", json_string(online->record.name));
	return client_call(ctl, online->record.name, method, params, result);
}

int
online_call(struct ctl *ctl, const struct online *online, const char *method, json_t *params)
{
	return call_for_result(ctl, online, method, params, NULL);
}

static int
refresh(struct ctl *ctl, struct online *online)
{
	json_decref(online->header);
	json_decref(online->stats);
	online->header = online->stats = NULL;
	return client_stats(ctl, online->record.name, &online->stats)
		       ?: call_for_result(ctl, online, "mls_serve_get_slots", json_object(),
					  &online->header);
}

static bool
opens_a_slot(const struct online *online, const struct lent_key *key)
{
	json_t *slot, *label;
	size_t i, j;

	json_array_foreach(json_object_get(online->header, "key_slots"), i, slot)
	{
		json_array_foreach(json_object_get(slot, "opened_by"), j, label)
		{
			if (strcmp(json_string_value(label), key->label) == 0) {
				return true;
			}
		}
	}
	return false;
}

static int
check_claims(struct ctl *ctl, struct online *online)
{
	const struct options *options = &ctl->options;
	uuid_t uuid;

	for (size_t i = 0; i < options->key_count; i++) {
		if (!opens_a_slot(online, &online->given[i])) {
			return mls_error_set(&ctl->error, -EKEYREJECTED,
					     "the key '%s' opens no slot of %s",
					     ctl->keys->given[i].name, online->record.name);
		}
	}
	if (options->text[OPT_UUID] != NULL &&
	    (uuid_parse(stats_text(online->stats, "uuid"), uuid) != 0 ||
	     uuid_compare(uuid, options->uuid) != 0)) {
		return mls_error_set(&ctl->error, -EINVAL, "%s has the uuid %s",
				     online->record.name, stats_text(online->stats, "uuid"));
	}
	if (options->text[OPT_RECEIPT] != NULL) {
		return online_call(ctl, online, "bdev_mls_check_receipt",
				   json_pack("{ss}", "receipt", options->text[OPT_RECEIPT]));
	}
	return 0;
}

int
online_begin(struct ctl *ctl, struct online *online)
{
	const char *name = ctl->options.served;
	int rc;

	*online = (struct online){.lock = -1};
	rc = record_read(ctl, name, &online->record);
	if (rc == 0 && !record_is_alive(&online->record)) {
		return mls_error_set(
			&ctl->error, -EIO,
			"the process that served %s has died; open it again, or close it", name);
	}
	rc = rc ?: client_stats(ctl, name, &online->stats);
	served_take_images(ctl, online->stats);
	/* A prompt comes before the lock, so that it holds up no shutdown. */
	if (rc != 0 || (rc = session_read_keys(ctl)) != 0) {
		return rc;
	}
	online->lock = record_lock(ctl, name, "lock");
	rc = online->lock < 0 ? online->lock : record_read(ctl, name, &online->record);
	for (size_t i = 0; i < ctl->options.key_count && rc == 0; i++) {
		rc = client_lend_key(ctl, name, &ctl->keys->given[i],
				     path_printf("/given %zu", i).text, &online->given[i]);
	}
	return rc ?: refresh(ctl, online) ?: check_claims(ctl, online);
}

void
online_release(struct ctl *ctl, struct online *online)
{
	for (size_t i = 0; i < MLS_KEY_SLOTS; i++) {
		client_take_back(ctl, online->record.name, &online->given[i]);
	}
	client_take_back(ctl, online->record.name, &online->other);
	if (online->lock >= 0) {
		close(online->lock);
		online->lock = -1;
	}
}

int
online_poll(struct ctl *ctl, struct online *online)
{
	const char *state;
	int rc;

	usleep(POLL_US);
	json_decref(online->stats);
	online->stats = NULL;
	rc = check_interrupt(ctl) ?: client_stats(ctl, online->record.name, &online->stats);
	state = stats_text(online->stats, "state");
	if (rc != 0 || strcmp(state, "online") == 0 || strcmp(state, "read_only") == 0) {
		return rc;
	}
	return mls_error_set(&ctl->error, strcmp(state, "fenced") == 0 ? -ESTALE : -EIO,
			     "%s is in the state %s: %s", online->record.name, state,
			     stats_text(online->stats, "last_error"));
}

int
online_report(struct ctl *ctl, struct online *online)
{
	static const char *const fields[] = {"uuid",	   "format_version", "generation",
					     "block_size", "spare_percent",  "cipher"};
	json_t *receipt = NULL, *slots, *slot;
	size_t i;
	int rc = refresh(ctl, online)
			 ?: call_for_result(ctl, online, "bdev_mls_get_receipt", json_object(),
					    &receipt);

	if (rc != 0) {
		return rc;
	}
	for (i = 0; i < MLS_COUNT_OF(fields); i++) {
		json_object_set(ctl->report, fields[i], json_object_get(online->stats, fields[i]));
	}
	report_number(ctl, "size_bytes", stats_figure(online->stats, "space", "size_bytes"));
	json_object_update(ctl->report, online->header);
	slots = json_deep_copy(json_object_get(online->header, "key_slots"));
	json_array_foreach(slots, i, slot)
	{
		json_object_del(slot, "opened_by");
	}
	json_object_set_new(ctl->report, "key_slots", slots);
	served_report_members(ctl, online->stats);
	return json_object_update_new(ctl->report, receipt) == 0 ? 0 : -ENOMEM;
}

int
online_end(struct ctl *ctl, struct online *online, int rc)
{
	online_release(ctl, online);
	json_decref(online->header);
	json_decref(online->stats);
	return rc;
}
