/* SPDX-License-Identifier: BSD-3-Clause */

#include "members.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../files.h"
#include "../header.h"
#include "../report.h"
#include "../session.h"
#include "../terminal.h"

struct member_name
member_name(const char *path)
{
	static const char by_id[] = "/dev/disk/by-id/";
	struct member_name name;
	char folder[PATH_MAX];

	/* Such a link outlasts a reboot, and what it leads to does not. */
	if (strncmp(path, by_id, strlen(by_id)) != 0 && realpath(path, name.text) != NULL) {
		return name;
	}
	if (path[0] == '/' || realpath(dirname(strdupa(path)), folder) == NULL ||
	    snprintf(name.text, sizeof(name.text), "%s/%s", folder, basename(strdupa(path))) >=
		    PATH_MAX) {
		snprintf(name.text, sizeof(name.text), "%s", path);
	}
	return name;
}

static int
refuse_repeat(struct ctl *ctl, const char *path)
{
	struct stat status;

	for (unsigned i = 0; i < ctl->members.count && stat(path, &status) == 0; i++) {
		if (is_same_file(&status, ctl->members.list[i].path)) {
			return mls_error_set(&ctl->error, -EINVAL,
					     "%s and %s are the same; each member needs its own",
					     ctl->members.list[i].path, path);
		}
	}
	return 0;
}

static int
open_member(struct ctl *ctl, const char *path, bool read_only, bool may_be_missing)
{
	struct member *member = &ctl->members.list[ctl->members.count];
	struct mls_volume_params port = {0};
	int rc = refuse_repeat(ctl, path);

	*member = (struct member){.name = member_name(path), .path = path};
	rc = rc ?: mls_file_open(ctl->loop, path, read_only, &member->file, &ctl->error);
	if (rc == 0) {
		mls_file_fill_params(member->file, &port);
	} else if (rc != -ENOENT || !may_be_missing) {
		return rc == -EBUSY || rc == -EINVAL ? rc : -EIO;
	}
	member->engine =
		(struct mls_member){.name = member->name.text,
				    .name_is_stable = mls_path_is_stable(member->name.text),
				    .device = port.device,
				    .queue = port.writer.queue};
	ctl->members.count++;
	return 0;
}

static bool
has_header(struct mls_file *file)
{
	struct header copies[HEADER_COPIES];

	headers_read_fd(mls_file_fd(file), copies);
	return headers_present(copies);
}

int
members_open(struct ctl *ctl, bool read_only)
{
	const bool degraded = ctl->options.text[OPT_ALLOW_DEGRADED] != NULL;
	const char *path;
	int rc = 0;

	for (size_t i = 0; rc == 0 && (path = options_image(&ctl->options, i)) != NULL; i++) {
		rc = open_member(ctl, path, read_only, degraded);
	}
	for (unsigned i = 0; rc == 0 && i < ctl->members.count; i++) {
		struct mls_file *file = ctl->members.list[i].file;

		if (file != NULL &&
		    (ctl->file == NULL || (!has_header(ctl->file) && has_header(file)))) {
			ctl->file = file;
		}
	}
	if (ctl->file == NULL) {
		members_close(ctl);
		return rc ?: -EIO;
	}
	mls_file_fill_params(ctl->file, &ctl->params);
	return 0;
}

int
members_open_another(struct ctl *ctl, const char *path, struct member **member)
{
	*member = &ctl->members.list[ctl->members.count];
	return open_member(ctl, path, false, false);
}

void
members_close(struct ctl *ctl)
{
	while (ctl->members.count > 0) {
		mls_file_close(ctl->members.list[--ctl->members.count].file);
	}
	ctl->file = NULL;
}

const struct mls_mirror_params *
members_params(struct ctl *ctl, bool allow_degraded)
{
	struct mls_mirror_params *params = &ctl->members.params;

	*params = (struct mls_mirror_params){.allow_degraded = allow_degraded};
	for (; params->count <= ctl->options.mirror_count; params->count++) {
		params->members[params->count] = &ctl->members.list[params->count].engine;
	}
	return params;
}

int
for_each_image(struct ctl *ctl, int (*action)(struct ctl *ctl))
{
	struct mls_file *file = ctl->file;
	const char *image = ctl->options.image;
	int rc = 0;

	for (unsigned i = 0; i < ctl->members.count && rc == 0; i++) {
		ctl->file = ctl->members.list[i].file;
		ctl->options.image = ctl->members.list[i].path;
		rc = ctl->file != NULL ? action(ctl) : 0;
	}
	ctl->file = file;
	ctl->options.image = image;
	return rc;
}

static bool
is_catching_up(const struct mls_mirror_stats *mirror)
{
	bool behind = false;

	for (uint32_t i = 0; i < mirror->count; i++) {
		const enum mls_member_state state = mirror->members[i].state;

		behind |= state != MLS_MEMBER_CURRENT && state < MLS_MEMBER_FAILED;
	}
	return behind;
}

int
members_await(struct ctl *ctl)
{
	struct mls_mirror_stats mirror;
	struct mls_stats stats;
	uint64_t furthest = 0;
	time_t since = 0;
	int rc = 0;

	for (mls_volume_get_mirror_stats(ctl->volume, &mirror); rc == 0 && is_catching_up(&mirror);
	     mls_volume_get_mirror_stats(ctl->volume, &mirror)) {
		/* A pass that meets unreadable blocks starts again. */
		if (work_is_stuck(mirror.resync_checked_bytes > furthest ? MLS_WORK_RUNNING
									 : MLS_WORK_WAITING,
				  &since)) {
			break;
		}
		furthest = mls_max(furthest, mirror.resync_checked_bytes);
		rc = volume_poll(ctl, &stats);
		progress_show("resync", mirror.resync_checked_bytes, stats.space_live_bytes);
	}
	return rc;
}

json_t *
member_entry(const char *name, const char *state, const char *reason, uint64_t bad_blocks)
{
	return json_pack("{so ss sI so*}", "name", json_text(name), "state", state, "bad_blocks",
			 (json_int_t)bad_blocks, "reason",
			 *reason != '\0' ? json_text(reason) : NULL);
}

unsigned
members_report(struct ctl *ctl)
{
	struct mls_mirror_stats mirror;
	unsigned faulty = 0;
	json_t *list;

	mls_volume_get_mirror_stats(ctl->volume, &mirror);
	if (mirror.count == 0) {
		return 0;
	}
	report_flag(ctl, "degraded", mirror.degraded);
	list = report_list(ctl, "members");
	for (const struct mls_member_stats *member = mirror.members;
	     member < mirror.members + mirror.count; member++) {
		json_array_append_new(
			list, member_entry(member->name, mls_member_state_name(member->state),
					   member->reason.message, member->bad_blocks));
		faulty += member->bad_blocks > 0 || (member->state > MLS_MEMBER_CHECKING &&
						     member->state != MLS_MEMBER_MISSING);
	}
	return faulty;
}
