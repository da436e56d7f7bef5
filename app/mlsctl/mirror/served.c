/* SPDX-License-Identifier: BSD-3-Clause */

#include "served.h"

#include <sys/stat.h>
#include <unistd.h>

#include "../report.h"

static struct member_name
new_bdev_name(const char *path)
{
	const struct member_name name = member_name(path);

	return strlen(name.text) < MLS_MEMBER_NAME_SIZE ? name : (struct member_name){BASE_BDEV};
}

struct member_name
served_find_bdev(const struct online *online, const char *path)
{
	const bool renamed = strcmp(stats_text(online->stats, "base_bdev_name"), BASE_BDEV) == 0;
	const struct member_name name = member_name(path);

	return renamed && strcmp(name.text, online->record.image.text) == 0
		       ? (struct member_name){BASE_BDEV}
		       : name;
}

int
served_add_bdev(struct ctl *ctl, const char *name, const char *path)
{
	const struct options *options = &ctl->options;
	json_t *params =
		json_pack("{ss ss sb sb}", "name", new_bdev_name(path).text, "filename",
			  member_name(path).text, "readonly", options->text[OPT_READ_ONLY] != NULL,
			  "fallocate", options->text[OPT_BASE_UNMAP] != NULL);
	struct stat status;

	/* A device has a block size of its own. */
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
		json_object_set_new(params, "block_size", json_integer(SECTOR_SIZE));
	}
	return client_call(ctl, name, "bdev_aio_create", params, NULL);
}

int
served_add_bases(struct ctl *ctl, const char *name, json_t *create)
{
	const bool degraded = ctl->options.text[OPT_ALLOW_DEGRADED] != NULL;
	json_t *mirrors = json_array();
	const char *path;
	int rc = 0;

	json_object_set_new(create, "mirror_bdev_names", mirrors);
	json_object_set_new(create, "allow_degraded", json_boolean(degraded));
	for (size_t i = 0; rc == 0 && (path = options_image(&ctl->options, i)) != NULL; i++) {
		json_t *bdev = json_string(new_bdev_name(path).text);

		if ((i == 0 ? json_object_set_new(create, "base_bdev_name", bdev)
			    : json_array_append_new(mirrors, bdev)) != 0) {
			rc = mls_error_set(&ctl->error, -EINVAL, "the path %s is not UTF-8", path);
		} else if (!degraded || access(path, F_OK) == 0) {
			rc = served_add_bdev(ctl, name, path);
		}
	}
	return rc;
}

json_t *
served_members(json_t *stats)
{
	return json_object_get(json_object_get(stats, "mirror"), "members");
}

json_t *
served_member(json_t *stats, const char *bdev)
{
	json_t *member;
	size_t i;

	json_array_foreach(served_members(stats), i, member)
	{
		if (strcmp(stats_text(member, "name"), bdev) == 0) {
			return member;
		}
	}
	return NULL;
}

void
served_take_images(struct ctl *ctl, json_t *stats)
{
	struct options *options = &ctl->options;
	const char *recorded = options->image;
	size_t i, count = 0;
	json_t *member;

	json_array_foreach(served_members(stats), i, member)
	{
		const char *bdev = stats_text(member, "name");
		char *path = ctl->members.list[count].name.text;

		if (count == MLS_MAX_MEMBERS ||
		    strcmp(stats_text(member, "state"), "missing") == 0) {
			continue;
		}
		snprintf(path, PATH_MAX, "%s", strcmp(bdev, BASE_BDEV) == 0 ? recorded : bdev);
		*(count == 0 ? &options->image : &options->mirrors[count - 1]) = path;
		options->mirror_count = count++;
	}
}

void
served_report_members(struct ctl *ctl, json_t *stats)
{
	json_t *list, *member;
	size_t i;

	if (json_array_size(served_members(stats)) == 0) {
		return;
	}
	json_object_set(ctl->report, "degraded",
			json_object_get(json_object_get(stats, "mirror"), "degraded"));
	list = report_list(ctl, "members");
	json_array_foreach(served_members(stats), i, member)
	{
		json_array_append_new(
			list,
			member_entry(stats_text(member, "name"), stats_text(member, "state"),
				     stats_text(member, "reason"),
				     json_integer_value(json_object_get(member, "bad_blocks"))));
	}
}
