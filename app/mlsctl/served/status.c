/* SPDX-License-Identifier: BSD-3-Clause */

/* status: the health, space and progress of open volumes. */

#include "../commands.h"

#include "../mirror/served.h"
#include "../report.h"
#include "../text.h"
#include "client.h"
#include "device.h"

#define BAR_WIDTH 10

static uint64_t
percent(uint64_t part, uint64_t whole)
{
	return whole > 0 ? mls_min(part, whole) * 100 / whole : 0;
}

/* Adds "WORK", and while that is under way "WORK_percent". */
static void
report_work(struct ctl *ctl, json_t *stats, const char *work, uint64_t done_percent)
{
	report_text(ctl, work, mls_work_status_name(stats_figure(stats, work, "status")));
	if (stats_figure(stats, work, "running") != 0) {
		report_number(ctl, path_printf("%s_percent", work).text, done_percent);
	}
}

static void
report_figures(struct ctl *ctl, json_t *stats)
{
	const uint64_t live = stats_figure(stats, "space", "live_bytes");
	const uint64_t size = stats_figure(stats, "space", "size_bytes");

	report_text(ctl, "uuid", stats_text(stats, "uuid"));
	json_object_set(ctl->report, "anchored", json_object_get(stats, "anchored"));
	report_number(ctl, "size_bytes", size);
	report_number(ctl, "used_bytes", mls_min(live, size));
	report_number(ctl, "damaged_bytes", stats_figure(stats, "failed", "damaged_bytes"));
	report_number(ctl, "failed_checks",
		      stats_figure(stats, "failed", "data_checks") +
			      stats_figure(stats, "failed", "metadata_checks"));
	report_work(ctl, stats, "scrub",
		    percent(stats_figure(stats, "scrub", "checked_bytes"),
			    live + stats_figure(stats, "space", "reserved_used_bytes")));
	report_work(ctl, stats, "rekey",
		    100 - percent(stats_figure(stats, "rekey", "remaining_bytes"), live));
	report_work(ctl, stats, "defrag",
		    percent(stats_figure(stats, "defrag", "position_bytes"), size));
}

/* Fills the report. Fails only if there is no record. */
static int
report_status(struct ctl *ctl, const char *name)
{
	struct record record;
	json_t *stats = NULL;
	int rc = record_read(ctl, name, &record);
	const bool alive = rc == 0 && record_is_alive(&record);

	if (rc != 0) {
		return rc;
	}
	report_text(ctl, "name", name);
	if (alive && client_stats(ctl, name, &stats) == 0) {
		report_text(ctl, "state", stats_text(stats, "state"));
	} else {
		report_text(ctl, "state", alive ? "silent" : "dead");
	}
	report_text(ctl, "image", record.image.text);
	report_text(ctl, "device", record.index >= 0 ? device_node(&record).text : "none");
	report_number(ctl, "pid", (uint64_t)record.pid);
	report_flag(ctl, "ephemeral", record.ephemeral);
	if (json_object_get(stats, "uuid") != NULL) {
		report_figures(ctl, stats);
		served_report_members(ctl, stats);
	}
	if (*stats_text(stats, "last_error") != '\0') {
		report_text(ctl, "last_error", stats_text(stats, "last_error"));
	}
	json_decref(stats);
	return 0;
}

static int
add_to_list(struct ctl *ctl, const char *name)
{
	json_t *whole = ctl->report;

	ctl->report = json_object();
	/* It may have been closed this moment. */
	if (report_status(ctl, name) == 0) {
		json_array_append(json_object_get(whole, "volumes"), ctl->report);
	}
	json_decref(ctl->report);
	ctl->report = whole;
	return 0;
}

static uint64_t
number_in(json_t *volume, const char *field)
{
	return (uint64_t)json_integer_value(json_object_get(volume, field));
}

static void
print_bar(json_t *volume, const char *work)
{
	const struct path field = path_printf("%s_percent", work);
	const uint64_t done = number_in(volume, field.text);

	if (json_object_get(volume, field.text) != NULL) {
		printf("  %s [%-*.*s] %" PRIu64 "%%", work, BAR_WIDTH,
		       (int)(done * BAR_WIDTH / 100), "##########", done);
	}
}

static void
print_table(json_t *volumes)
{
	static const char row[] = "%-16s %-10s %10s %10s  %-13s ";
	json_t *volume;
	size_t i;

	printf(row, "NAME", "STATE", "SIZE", "USED", "DEVICE");
	printf("IMAGE\n");
	json_array_foreach(volumes, i, volume)
	{
		const bool known = json_object_get(volume, "uuid") != NULL;

		printf(row, stats_text(volume, "name"), stats_text(volume, "state"),
		       known ? size_text(number_in(volume, "size_bytes")).text : "-",
		       known ? size_text(number_in(volume, "used_bytes")).text : "-",
		       stats_text(volume, "device"));
		print_sanitized(stdout, stats_text(volume, "image"));
		if (number_in(volume, "damaged_bytes") > 0) {
			printf("  %s damaged", size_text(number_in(volume, "damaged_bytes")).text);
		}
		if (json_is_true(json_object_get(volume, "degraded"))) {
			fputs("  degraded", stdout);
		}
		print_bar(volume, "scrub");
		print_bar(volume, "rekey");
		print_bar(volume, "defrag");
		putchar('\n');
	}
}

static int
judge(struct ctl *ctl, const char *name)
{
	const char *state = stats_text(ctl->report, "state");

	if (strcmp(state, "online") != 0 && strcmp(state, "read_only") != 0) {
		return mls_error_set(&ctl->error, strcmp(state, "fenced") == 0 ? -ESTALE : -EIO,
				     "%s is in the state %s", name, state);
	}
	if (number_in(ctl->report, "damaged_bytes") > 0) {
		return mls_error_set(&ctl->error, -EBADMSG,
				     "%s is damaged: \"mlsctl check %s\" lists the ranges", name,
				     name);
	}
	if (json_is_true(json_object_get(ctl->report, "degraded"))) {
		return mls_error_set(&ctl->error, -EBADMSG, "%s has a member that is not current",
				     name);
	}
	return 0;
}

int
command_status(struct ctl *ctl)
{
	const char *name = ctl->options.path;
	json_t *volumes;
	int rc;

	if (name != NULL) {
		return report_status(ctl, name_of(name)) ?: judge(ctl, name_of(name));
	}
	volumes = report_list(ctl, "volumes");
	rc = record_for_each(ctl, add_to_list);
	if (ctl->options.text[OPT_JSON] == NULL) {
		if (rc == 0) {
			print_table(volumes);
		}
		json_object_clear(ctl->report);
	}
	return rc;
}
