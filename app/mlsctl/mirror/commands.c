/* SPDX-License-Identifier: BSD-3-Clause */

/* add-mirror and remove-mirror, on images and on an open volume. */

#include "../commands.h"

#include <fcntl.h>
#include <unistd.h>

#include "../files.h"
#include "../report.h"
#include "../served/device.h"
#include "../session.h"
#include "../terminal.h"
#include "served.h"

static bool
is_forced(const struct ctl *ctl)
{
	return ctl->options.text[OPT_FORCE] != NULL;
}

/* Makes MEMBER a file of that size, unless it is there. */
static int
provide_member(struct ctl *ctl, uint64_t size)
{
	const char *path = ctl->options.path;
	int fd, rc = refuse_key_file(ctl, path);

	if (rc == 0 && strlen(member_name(path).text) >= MLS_MEMBER_NAME_SIZE) {
		rc = mls_error_set(&ctl->error, -EINVAL,
				   "a member's absolute path may have %u bytes at most",
				   MLS_MEMBER_NAME_SIZE - 1);
	}
	if (rc != 0 || access(path, F_OK) == 0) {
		return rc;
	}
	/* A file there would be in memory. */
	if (strncmp(member_name(path).text, "/dev/", strlen("/dev/")) == 0) {
		return fail_with_errno(ctl, "find", path);
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0) {
		return fail_with_errno(ctl, "create", path);
	}
	rc = ftruncate(fd, (off_t)size) == 0 ? sync_parent_directory(ctl, path)
					     : fail_with_errno(ctl, "extend", path);
	close(fd);
	return rc;
}

static int
refuse_unless_current(struct ctl *ctl, json_t *member)
{
	if (strcmp(stats_text(member, "state"), "current") == 0) {
		return 0;
	}
	return mls_error_set(&ctl->error, -EIO, "%s is not up to date, but %s: %s",
			     ctl->options.path, stats_text(member, "state"),
			     stats_text(member, "reason"));
}

static json_t *
reported_member(struct ctl *ctl)
{
	json_t *member;
	size_t i;

	json_array_foreach(json_object_get(ctl->report, "members"), i, member)
	{
		json_t *name = json_text(member_name(ctl->options.path).text);
		const bool same = json_equal(name, json_object_get(member, "name"));

		json_decref(name);
		if (same) {
			return member;
		}
	}
	return NULL;
}

int
command_add_mirror(struct ctl *ctl)
{
	struct member *member;
	struct mls_info info;
	int rc;

	ctl->changes_members = true;
	rc = volume_open(ctl, READ_WRITE);
	if (rc != 0) {
		return rc;
	}
	mls_volume_get_info(ctl->volume, &info);
	rc = provide_member(ctl, info.base_bytes)
		     ?: members_open_another(ctl, ctl->options.path, &member);
	if (rc != 0) {
		return rc;
	}
	mls_volume_add_mirror(ctl->volume, &member->engine, is_forced(ctl), &ctl->call);
	rc = volume_wait(ctl) ?: members_await(ctl);
	members_report(ctl);
	return rc ?: refuse_unless_current(ctl, reported_member(ctl));
}

int
command_remove_mirror(struct ctl *ctl)
{
	const struct member_name name = member_name(ctl->options.path);
	int rc;

	ctl->changes_members = true;
	rc = volume_open(ctl, READ_WRITE);
	/* Another program may have recorded a name that is no path. */
	for (int try = 0; try < 2 && rc == (try == 0 ? 0 : -ENOENT); try++) {
		mls_volume_remove_mirror(ctl->volume, try == 0 ? name.text : ctl->options.path,
					 is_forced(ctl), &ctl->call);
		rc = volume_wait(ctl);
	}
	if (ctl->volume != NULL) {
		members_report(ctl);
	}
	return rc == -ENOENT ? -EINVAL : rc;
}

static int
change_online(struct ctl *ctl, struct online *online, const char *method, const char *bdev)
{
	const int rc =
		online_call(ctl, online, method,
			    json_pack("{ss sb}", "base_bdev_name", bdev, "force", is_forced(ctl)));
	const struct mls_error error = ctl->error;
	const int poll_rc = online_poll(ctl, online);

	if (poll_rc == 0 && served_member(online->stats, bdev) == NULL &&
	    strcmp(stats_text(online->stats, "base_bdev_name"), bdev) != 0) {
		client_call(ctl, online->record.name, "bdev_aio_delete",
			    json_pack("{ss}", "name", bdev), NULL);
	}
	if (rc != 0) {
		ctl->error = error;
	}
	return rc ?: poll_rc;
}

static int
attach_online(struct ctl *ctl, struct online *online, const char *bdev)
{
	json_t *known = served_member(online->stats, bdev);

	if (known != NULL ? strcmp(stats_text(known, "state"), "missing") != 0
			  : strcmp(stats_text(online->stats, "base_bdev_name"), bdev) == 0) {
		return 0;
	}
	/* mls_serve would wait for a write that only it can serve. */
	if (device_holds(&online->record, ctl->options.path)) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s lies on %s itself; a member needs another disk",
				     ctl->options.path, online->record.name);
	}
	return provide_member(ctl,
			      json_integer_value(json_object_get(online->header, "base_bytes")))
		       ?: served_add_bdev(ctl, online->record.name, ctl->options.path);
}

static bool
is_on_its_way(json_t *stats, const char *bdev)
{
	const char *state = stats_text(served_member(stats, bdev), "state");

	return strcmp(state, "stale") == 0 || strcmp(state, "resyncing") == 0;
}

int
online_add_mirror(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online);
	const struct member_name bdev = served_find_bdev(&online, ctl->options.path);
	const bool was_missing =
		strcmp(stats_text(served_member(online.stats, bdev.text), "state"), "missing") == 0;

	rc = rc ?: attach_online(ctl, &online, bdev.text) ?: change_online(ctl, &online, "bdev_mls_add_mirror", bdev.text);
	/* The volume takes a missing member back by itself as its bdev appears. */
	if (rc == -EEXIST) {
		rc = was_missing && served_member(online.stats, bdev.text) != NULL ? 0 : -EINVAL;
	}
	online_release(ctl, &online);
	while (rc == 0 && is_on_its_way(online.stats, bdev.text)) {
		progress_show("resync",
			      stats_figure(online.stats, "mirror", "resync_checked_bytes"),
			      stats_figure(online.stats, "space", "live_bytes"));
		rc = online_poll(ctl, &online);
	}
	served_report_members(ctl, online.stats);
	if (rc == -EINTR) {
		mls_error_set(&ctl->error, rc, "interrupted; the copy goes on in the background");
	}
	return online_end(ctl, &online, rc ?: refuse_unless_current(ctl, reported_member(ctl)));
}

/* `status` shows the record's image. */
static int
record_an_image(struct ctl *ctl, struct online *online)
{
	served_take_images(ctl, online->stats);
	snprintf(online->record.image.text, sizeof(online->record.image.text), "%s",
		 ctl->options.image);
	return record_write(ctl, &online->record);
}

int
online_remove_mirror(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online);
	const struct member_name name = served_find_bdev(&online, ctl->options.path);
	const char *bdev = served_member(online.stats, name.text) ? name.text : ctl->options.path;

	rc = rc
		     ?: served_member(online.stats, bdev) != NULL
			? change_online(ctl, &online, "bdev_mls_remove_mirror", bdev)
			: mls_error_set(&ctl->error, -EINVAL, "%s is no member of a mirror %s",
					ctl->options.path, online.record.name);
	served_report_members(ctl, online.stats);
	return online_end(ctl, &online, rc ?: record_an_image(ctl, &online));
}
