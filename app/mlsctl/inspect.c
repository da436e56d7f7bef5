/* SPDX-License-Identifier: BSD-3-Clause */

/* info and check, which write nothing. */

#include "commands.h"

#include "header.h"
#include "report.h"
#include "session.h"
#include "snapshot/snapshots.h"
#include "terminal.h"
#include "text.h"

static const char *
header_state(int status)
{
	switch (status) {
	case 0:
		return "sound";
	case -ENODATA:
		return "missing";
	case -ENOTSUP:
		return "of an unknown version";
	case -EIO:
		return "unreadable";
	default:
		return "damaged";
	}
}

/* Returns how many of A and B are bad. */
static unsigned
report_header_copies(struct ctl *ctl, const struct header *copies)
{
	static const char *const names[HEADER_SPARE] = {"header_a", "header_b"};
	unsigned bad = 0;

	for (int i = 0; i < HEADER_SPARE; i++) {
		report_text(ctl, names[i], header_state(copies[i].status));
		bad += copies[i].status != 0;
	}
	return bad;
}

static int
report_without_key(struct ctl *ctl, const struct header *copies)
{
	const struct mls_info *info;
	int rc = headers_newest(ctl, copies, &info);

	if (rc == 0) {
		report_header(ctl, info, MLS_CONTAINER(info, struct header, info)->slots);
	}
	return rc;
}

static void
report_redundancy(struct ctl *ctl)
{
	struct mls_redundancy redundancy;
	json_t *lacking;

	mls_volume_get_redundancy(ctl->volume, &redundancy);
	report_flag(ctl, "parity_guaranteed", redundancy.guaranteed);
	lacking = report_list(ctl, "parity_lacking");
	for (uint32_t kind = 1; mls_metadata_name(kind) != NULL; kind <<= 1) {
		if (redundancy.lacking & kind) {
			json_array_append_new(lacking, json_string(mls_metadata_name(kind)));
		}
	}
	report_number(ctl, "unprotected_bytes", redundancy.unprotected_bytes);
}

static int
report_with_key(struct ctl *ctl)
{
	struct mls_stats stats;
	int rc = volume_open(ctl, READ_ONLY);

	if (rc != 0) {
		return rc;
	}
	report_volume(ctl);
	mls_volume_get_stats(ctl->volume, &stats);
	report_number(ctl, "sync_id", stats.commit_sync_id);
	report_flag(ctl, "anchored", stats.anchored);
	report_number(ctl, "live_bytes", stats.space_live_bytes);
	report_flag(ctl, "rekey_unfinished", stats.rekey_running != 0);
	report_redundancy(ctl);
	return 0;
}

int
command_info(struct ctl *ctl)
{
	bool has_key = ctl->options.key_count > 0;
	struct header copies[HEADER_COPIES];
	int rc = image_open(ctl, READ_ONLY);

	if (rc != 0) {
		return rc;
	}
	headers_read(ctl, copies);
	rc = has_key ? report_with_key(ctl) : report_without_key(ctl, copies);
	if (rc == 0) {
		report_number(ctl, "image_bytes", image_size(ctl));
		report_header_copies(ctl, copies);
		report_flag(ctl, "authenticated", has_key);
	}
	return rc;
}

static int
scrub(struct ctl *ctl, struct mls_stats *stats)
{
	time_t since = 0;
	int rc;

	mls_volume_scrub_start(ctl->volume, (uint32_t)ctl->options.number[OPT_RATE_MIB]);
	while ((rc = volume_poll(ctl, stats)) == 0 && stats->scrub_running) {
		if (work_is_stuck(stats->scrub_status, &since)) {
			break;
		}
		progress_show("check", stats->scrub_checked_bytes,
			      stats->space_live_bytes + stats->space_reserved_used_bytes);
	}
	if (rc == 0 && stats->scrub_status != MLS_WORK_CLEAN &&
	    stats->scrub_status != MLS_WORK_DAMAGED) {
		return mls_error_set(&ctl->error, -EIO, "the check could not finish: %s",
				     stats->last_error.message);
	}
	return rc;
}

static size_t
report_damage(struct ctl *ctl)
{
	struct mls_range ranges[MLS_DAMAGE_RANGES];
	size_t count = mls_volume_get_damage(ctl->volume, ranges, MLS_DAMAGE_RANGES);
	json_t *list = report_list(ctl, "damaged_ranges");

	for (size_t i = 0; i < count; i++) {
		report_range(list, ranges[i]);
	}
	return count;
}

int
command_check(struct ctl *ctl)
{
	struct header copies[HEADER_COPIES];
	struct mls_stats stats;
	bool bad_metadata, bad_data, bad_member;
	int rc = volume_open(ctl, READ_ONLY);

	if (rc != 0 || (rc = scrub(ctl, &stats)) != 0) {
		return rc;
	}
	mls_volume_check(ctl->volume, &ctl->call);
	rc = volume_wait(ctl);
	if (rc != 0 && rc != -EBADMSG) {
		return rc;
	}
	mls_volume_get_stats(ctl->volume, &stats);
	headers_read(ctl, copies);
	report_number(ctl, "checked_bytes", stats.scrub_checked_bytes);
	bad_metadata = report_header_copies(ctl, copies) > 0 || rc != 0 ||
		       stats.scrub_bad_metadata_blocks > 0 || stats.failed_metadata_checks > 0;
	report_number(ctl, "bad_metadata_blocks", stats.scrub_bad_metadata_blocks);
	report_text(ctl, "tables", rc == 0 ? "agree" : ctl->error.message);
	report_number(ctl, "damaged_bytes", stats.failed_damaged_bytes);
	bad_data = report_damage(ctl) > 0 || stats.failed_data_checks > 0 ||
		   stats.failed_damaged_bytes > 0;
	bad_member = members_report(ctl) > 0;
	report_flag(ctl, "sound", !bad_metadata && !bad_data && !bad_member);
	if (bad_data && stats.failed_damaged_bytes == 0 && snapshots_require_sound(ctl) != 0) {
		return -EBADMSG;
	}
	if (bad_data) {
		return mls_error_set(
			&ctl->error, -EBADMSG,
			"%s is damaged: %s cannot be read. Write those ranges again, or get "
			"the rest out with \"mlsctl export --salvage\"",
			ctl->options.image, size_text(stats.failed_damaged_bytes).text);
	}
	if (bad_member) {
		return mls_error_set(
			&ctl->error, -EBADMSG,
			"a member is damaged or out of date, though all data can be "
			"read. To repair it, open the volume and check it by its name");
	}
	if (bad_metadata) {
		return mls_error_set(&ctl->error, -EBADMSG,
				     "%s has damaged metadata, though all its data can be read. "
				     "bdev_mls_scrub in a target writes the metadata anew",
				     ctl->options.image);
	}
	return 0;
}
