/* SPDX-License-Identifier: BSD-3-Clause */

/* snapshot, snapshots, delete-snapshot and revert, on an image and on an open volume. */

#include "../commands.h"

#include <unistd.h>

#include "../report.h"
#include "../served/online.h"
#include "../session.h"
#include "../terminal.h"
#include "../text.h"
#include "snapshots.h"

int
snapshot_status(int rc)
{
	return rc == -ENOENT || rc == -EEXIST ? -EINVAL : rc;
}

/* As the target gives it. */
static json_t *
describe(const struct mls_snapshot_info *snapshot)
{
	return json_pack("{ss sI sI sI sb sb ss}", "name", snapshot->name, "time",
			 (json_int_t)snapshot->time, "size_bytes", (json_int_t)snapshot->size_bytes,
			 "held_bytes", (json_int_t)snapshot->held_bytes, "keep", snapshot->keep,
			 "damaged", snapshot->damaged, "receipt", snapshot->receipt);
}

static int
find(struct ctl *ctl, const char *name, struct mls_snapshot_info *snapshot)
{
	return snapshot_status(mls_volume_find_snapshot(ctl->volume, name, snapshot, &ctl->error));
}

int
snapshot_select(struct ctl *ctl, const char *name)
{
	int rc = find(ctl, name, &ctl->snapshot);

	if (rc == 0) {
		mls_channel_close(ctl->channel);
		ctl->channel = NULL;
		rc = mls_channel_open_snapshot(ctl->volume, ctl->snapshot.id, ctl->params.writer,
					       &ctl->channel);
	}
	return rc == -ENOMEM ? mls_error_set(&ctl->error, rc, "out of memory") : rc;
}

int
snapshot_serve(struct ctl *ctl, const char *name, struct device_shape *shape)
{
	const char *wanted = ctl->options.text[OPT_SNAPSHOT];
	json_t *list = NULL;
	int rc = mls_snapshot_name_check(wanted, &ctl->error);

	shape->bdev_name = "/snapshot";
	rc = rc
		     ?: client_call(ctl, name, "bdev_mls_open_snapshot",
				    json_pack("{ss ss ss}", "name", name, "snapshot", wanted,
					      "bdev_name", shape->bdev_name),
				    NULL);
	rc = rc
		     ?: client_call(ctl, name, "bdev_mls_list_snapshots",
				    json_pack("{ss}", "name", name), &list);
	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *snapshot = json_array_get(list, i);

		if (strcmp(stats_text(snapshot, "name"), wanted) == 0) {
			shape->size_bytes = (uint64_t)json_integer_value(
				json_object_get(snapshot, "size_bytes"));
		}
	}
	json_decref(list);
	return snapshot_status(rc);
}

static void
report_taken(struct ctl *ctl, json_t *snapshot)
{
	json_object_set(ctl->report, "snapshot", json_object_get(snapshot, "name"));
	json_object_set(ctl->report, "receipt", json_object_get(snapshot, "receipt"));
	json_decref(snapshot);
}

int
command_snapshot(struct ctl *ctl)
{
	const struct mls_snapshot_params params = {ctl->options.path, (uint64_t)time(NULL),
						   .keep = ctl->options.text[OPT_KEEP] != NULL};
	struct mls_snapshot_info snapshot;
	int rc = mls_snapshot_name_check(params.name, &ctl->error) ?: volume_open(ctl, READ_WRITE);

	if (rc != 0) {
		return rc;
	}
	mls_volume_snapshot(ctl->volume, &params, &ctl->call);
	rc = volume_wait(ctl) ?: find(ctl, params.name, &snapshot);
	if (rc == 0) {
		report_taken(ctl, describe(&snapshot));
	}
	return snapshot_status(rc);
}

int
online_snapshot(struct ctl *ctl)
{
	struct online online;
	json_t *snapshot = NULL;
	int rc = online_begin(ctl, &online)
			 ?: mls_snapshot_name_check(ctl->options.path, &ctl->error);

	rc = rc
		     ?: client_call(ctl, online.record.name, "bdev_mls_snapshot",
				    json_pack("{ss ss sb}", "name", online.record.name, "snapshot",
					      ctl->options.path, "keep",
					      ctl->options.text[OPT_KEEP] != NULL),
				    &snapshot);
	if (rc == 0) {
		report_taken(ctl, snapshot);
	}
	return online_end(ctl, &online, snapshot_status(rc));
}

static void
print_row(json_t *snapshot, int width)
{
	const time_t time = (time_t)json_integer_value(json_object_get(snapshot, "time"));
	char when[32] = "?";
	struct tm parts;

	if (gmtime_r(&time, &parts) != NULL) {
		strftime(when, sizeof(when), "%FT%TZ", &parts);
	}
	printf("%-*s  %-20s  %10s  %-4s  %s%s\n", width, stats_text(snapshot, "name"), when,
	       size_text((uint64_t)json_integer_value(json_object_get(snapshot, "held_bytes")))
		       .text,
	       json_is_true(json_object_get(snapshot, "keep")) ? "yes" : "no",
	       stats_text(snapshot, "receipt"),
	       json_is_true(json_object_get(snapshot, "damaged")) ? "  DAMAGED" : "");
}

/* Takes the list. */
static void
report_snapshots(struct ctl *ctl, json_t *list, uint64_t held_bytes, uint64_t room_bytes)
{
	json_t *snapshot;
	size_t width = strlen("NAME"), i;

	if (ctl->options.text[OPT_JSON] != NULL || json_array_size(list) == 0) {
		json_object_set(ctl->report, "snapshots", list);
	} else {
		json_array_foreach(list, i, snapshot)
		{
			width = mls_max(width, strlen(stats_text(snapshot, "name")));
		}
		printf("%-*s  %-20s  %10s  KEEP  RECEIPT\n", (int)width, "NAME", "TIME", "HOLDS");
		json_array_foreach(list, i, snapshot)
		{
			print_row(snapshot, (int)width);
		}
	}
	json_decref(list);
	report_number(ctl, "held_bytes", held_bytes);
	report_number(ctl, "room_bytes", room_bytes);
}

int
command_snapshots(struct ctl *ctl)
{
	struct mls_snapshot_info snapshots[MLS_MAX_SNAPSHOTS];
	struct mls_snapshot_space space;
	int rc = volume_open(ctl, READ_ONLY);
	json_t *list;
	size_t count;

	if (rc != 0) {
		return rc;
	}
	list = json_array();
	count = mls_volume_list_snapshots(ctl->volume, snapshots);
	for (size_t i = 0; i < count; i++) {
		json_array_append_new(list, describe(&snapshots[i]));
	}
	mls_volume_get_snapshot_space(ctl->volume, &space);
	report_snapshots(ctl, list, space.held_bytes, space.room_bytes);
	return 0;
}

int
online_snapshots(struct ctl *ctl)
{
	struct online online;
	json_t *list = NULL;
	int rc = online_begin(ctl, &online)
			 ?: client_call(ctl, online.record.name, "bdev_mls_list_snapshots",
					json_pack("{ss}", "name", online.record.name), &list);

	if (rc == 0) {
		report_snapshots(ctl, list, stats_figure(online.stats, "snapshots", "held_bytes"),
				 stats_figure(online.stats, "snapshots", "room_bytes"));
	}
	return online_end(ctl, &online, rc);
}

int
command_delete_snapshot(struct ctl *ctl)
{
	int rc = volume_open(ctl, READ_WRITE);

	if (rc != 0) {
		return rc;
	}
	mls_volume_delete_snapshot(ctl->volume, ctl->options.path, &ctl->call);
	rc = volume_wait(ctl);
	if (rc == 0) {
		report_text(ctl, "deleted", ctl->options.path);
		mls_volume_await_release(ctl->volume, &ctl->call);
		if (volume_wait(ctl) != 0) {
			print_message(ctl->error.message);
		}
	}
	return snapshot_status(rc);
}

int
online_delete_snapshot(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online)
			 ?: online_call(ctl, &online, "bdev_mls_delete_snapshot",
					json_pack("{ss}", "snapshot", ctl->options.path));

	if (rc == 0) {
		report_text(ctl, "deleted", ctl->options.path);
	}
	return online_end(ctl, &online, snapshot_status(rc));
}

/* A script has named the snapshot, and is not asked. */
int
command_revert(struct ctl *ctl)
{
	const char *name = ctl->options.path;
	struct mls_snapshot_info snapshot;
	int rc = volume_preview(ctl) ?: find(ctl, name, &snapshot);

	if (rc == 0 && isatty(STDIN_FILENO)) {
		rc = confirm(ctl, "replace the content of the volume in %s with snapshot %s",
			     ctl->options.image, name);
	}
	if (rc != 0 || (rc = volume_open(ctl, READ_WRITE)) != 0) {
		return rc;
	}
	mls_channel_close(ctl->channel);
	ctl->channel = NULL;
	mls_volume_revert(ctl->volume, name, &ctl->call);
	rc = volume_wait(ctl);
	if (rc == 0) {
		report_text(ctl, "reverted_to", name);
		report_volume(ctl);
	}
	return snapshot_status(rc);
}

int
snapshots_require_sound(struct ctl *ctl)
{
	struct mls_snapshot_info snapshots[MLS_MAX_SNAPSHOTS];
	size_t count = mls_volume_list_snapshots(ctl->volume, snapshots);

	while (count > 0 && !snapshots[count - 1].damaged) {
		count--;
	}
	return count == 0
		       ? 0
		       : mls_error_set(&ctl->error, -EBADMSG,
				       "the live content of %s is sound, but some of snapshot %s "
				       "cannot be read; older snapshots may share that part",
				       ctl->options.image, snapshots[count - 1].name);
}
