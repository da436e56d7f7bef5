/* SPDX-License-Identifier: BSD-3-Clause */

/* info, check and grow, on an open volume. */

#include "../commands.h"

#include <sys/stat.h>
#include <unistd.h>

#include "../files.h"
#include "../mirror/served.h"
#include "../report.h"
#include "../session.h"
#include "../terminal.h"
#include "../text.h"
#include "device.h"
#include "online.h"

static void
report_state(struct ctl *ctl, json_t *stats)
{
	json_t *redundancy = json_object_get(stats, "redundancy");

	report_number(ctl, "sync_id", stats_figure(stats, "commit", "sync_id"));
	json_object_set(ctl->report, "anchored", json_object_get(stats, "anchored"));
	report_number(ctl, "live_bytes", stats_figure(stats, "space", "live_bytes"));
	report_flag(ctl, "rekey_unfinished", stats_figure(stats, "rekey", "running") != 0);
	json_object_set(ctl->report, "parity_guaranteed",
			json_object_get(redundancy, "guaranteed"));
	json_object_set(ctl->report, "parity_lacking", json_object_get(redundancy, "lacking"));
	report_number(ctl, "unprotected_bytes",
		      stats_figure(stats, "redundancy", "unprotected_bytes"));
	report_flag(ctl, "authenticated", true);
}

int
online_info(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online) ?: online_report(ctl, &online);

	if (rc == 0) {
		report_state(ctl, online.stats);
	}
	return online_end(ctl, &online, rc);
}

/* Joins a scrub that is under way. */
static int
scrub(struct ctl *ctl, struct online *online)
{
	const json_int_t rate = (json_int_t)ctl->options.number[OPT_RATE_MIB];
	int rc = online_call(ctl, online, "bdev_mls_scrub", json_pack("{sI}", "rate_mib", rate));
	time_t since = 0;

	online_release(ctl, online);
	while (rc == 0 && (rc = online_poll(ctl, online)) == 0) {
		json_t *stats = online->stats;
		const enum mls_work_status status = stats_figure(stats, "scrub", "status");

		if (status == MLS_WORK_CLEAN || status == MLS_WORK_DAMAGED) {
			return 0;
		}
		if (stats_figure(stats, "scrub", "running") == 0 || work_is_stuck(status, &since)) {
			return mls_error_set(
				&ctl->error, -EIO, "the check could not finish (%s): %s",
				mls_work_status_name(status), stats_text(stats, "last_error"));
		}
		progress_show("check", stats_figure(stats, "scrub", "checked_bytes"),
			      stats_figure(stats, "space", "live_bytes") +
				      stats_figure(stats, "space", "reserved_used_bytes"));
	}
	return rc != -EINTR ? rc
			    : mls_error_set(&ctl->error, rc,
					    "interrupted; the check goes on in the background");
}

static int
report_check(struct ctl *ctl, const struct online *online)
{
	json_t *stats = online->stats;
	const uint64_t damaged = stats_figure(stats, "failed", "damaged_bytes");
	const bool sound = stats_figure(stats, "scrub", "status") == MLS_WORK_CLEAN;

	report_number(ctl, "checked_bytes", stats_figure(stats, "scrub", "checked_bytes"));
	report_number(ctl, "bad_metadata_blocks",
		      stats_figure(stats, "scrub", "bad_metadata_blocks"));
	report_number(ctl, "unrepaired_blocks", stats_figure(stats, "scrub", "unrepaired_blocks"));
	report_number(ctl, "damaged_bytes", damaged);
	json_object_set(ctl->report, "damaged_ranges", json_object_get(stats, "damaged_ranges"));
	report_flag(ctl, "sound", sound);
	served_report_members(ctl, stats);
	if (damaged > 0) {
		return mls_error_set(&ctl->error, -EBADMSG,
				     "%s is damaged: %s cannot be read. Write those ranges again",
				     online->record.name, size_text(damaged).text);
	}
	if (stats_figure(stats, "snapshots", "damaged") > 0) {
		return mls_error_set(
			&ctl->error, -EBADMSG,
			"the live content of %s is sound, but not all of its snapshots: "
			"see \"mlsctl snapshots\"",
			online->record.name);
	}
	return sound ? 0
		     : mls_error_set(&ctl->error, -EBADMSG,
				     "%s has damaged metadata that could not be written anew",
				     online->record.name);
}

int
online_check(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online) ?: scrub(ctl, &online) ?: report_check(ctl, &online);

	return online_end(ctl, &online, rc);
}

static int
extend_image(struct ctl *ctl, const char *image)
{
	const uint64_t size = ctl->options.number[OPT_SIZE];
	struct stat status;

	if (size == 0) {
		return 0;
	}
	if (stat(image, &status) != 0) {
		return fail_with_errno(ctl, "find", image);
	}
	if (!S_ISREG(status.st_mode) || size < (uint64_t)status.st_size ||
	    size % MLS_BLOCK_SIZE != 0) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"--size needs an image that is a file, and a multiple of 4K that "
			"is no less than that file's size");
	}
	return truncate(image, (off_t)size) == 0 ? 0 : fail_with_errno(ctl, "extend", image);
}

static int
extend_bases(struct ctl *ctl, const struct online *online)
{
	const char *image;
	int rc = 0;

	for (size_t i = 0; rc == 0 && (image = options_image(&ctl->options, i)) != NULL; i++) {
		const struct member_name bdev = served_find_bdev(online, image);

		rc = extend_image(ctl, image)
			     ?: client_call(ctl, online->record.name, "bdev_aio_rescan",
					    json_pack("{ss}", "name", bdev.text), NULL);
	}
	return rc;
}

int
online_grow(struct ctl *ctl)
{
	struct online online;
	int rc = online_begin(ctl, &online);
	const uint64_t before = stats_figure(online.stats, "space", "size_bytes");
	uint64_t after;

	rc = rc ?: extend_bases(ctl, &online);
	rc = rc ?: online_call(ctl, &online, "bdev_mls_grow", json_object());
	rc = rc ?: online_report(ctl, &online);
	if (rc != 0) {
		return online_end(ctl, &online, rc);
	}
	after = stats_figure(online.stats, "space", "size_bytes");
	report_number(ctl, "added_bytes", after - before);
	report_flag(ctl, "device_resized", device_resize(&online.record, after));
	if (after > before && json_is_false(json_object_get(ctl->report, "device_resized"))) {
		print_message(
			"the volume has grown, but its device keeps the old size until the next "
			"open: ublk resizes only from Linux 6.16 on");
	}
	return online_end(ctl, &online, 0);
}
