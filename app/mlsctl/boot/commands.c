/* SPDX-License-Identifier: BSD-3-Clause */

/* table and start, the two commands that read /etc/mlstab. */

#include "../commands.h"

#include <unistd.h>

#include "../key/program.h"
#include "../report.h"
#include "../terminal.h"
#include "unit.h"

/* As long as systemd waits for a device. */
#define DEVICE_WAIT_S 90
#define DEVICE_POLL_US 250000

static int
list_entries(struct ctl *ctl, const struct table *table)
{
	const char *units = ctl->options.text[OPT_UNITS];
	json_t *volumes = report_list(ctl, "volumes"), *mistakes = json_array();
	int rc = 0;

	for (const struct table_entry *entry = table->entries;
	     entry < table->entries + table->count; entry++) {
		if (entry->status != 0) {
			print_message(entry->error.message);
			json_array_append_new(mistakes, json_integer(entry->line));
		} else {
			json_array_append_new(volumes, json_pack("{si ss ss?}", "line", entry->line,
								 "name", entry->options.path,
								 "image", entry->options.image));
		}
		if (units != NULL && entry->options.path != NULL) {
			rc = unit_write(ctl, units, table, entry) ?: rc;
		}
	}
	if (rc == 0 && json_array_size(mistakes) > 0) {
		rc = mls_error_set(&ctl->error, -EINVAL, "%s has mistakes", table->path);
	}
	if (ctl->options.text[OPT_JSON] != NULL) {
		json_object_set(ctl->report, "bad_lines", mistakes);
	}
	json_decref(mistakes);
	return rc;
}

int
command_table(struct ctl *ctl)
{
	struct table table;
	int rc = table_read(ctl, ctl->options.path ?: table_default_path(), &table)
			 ?: list_entries(ctl, &table);

	table_free(&table);
	return rc;
}

static bool
system_is_booting(struct ctl *ctl)
{
	static const char *const argv[] = {"systemctl", "show", "--value", "--property=SystemState",
					   NULL};
	const ssize_t len = program_run(ctl, argv, -1, DEVICE_WAIT_S);

	return len > 0 && (strncmp(ctl->keys->text, "initializing\n", (size_t)len) == 0 ||
			   strncmp(ctl->keys->text, "starting\n", (size_t)len) == 0);
}

/* Whether it has come or not, the open then says what is wrong. */
static void
await_device(struct ctl *ctl, const char *image)
{
	if (strncmp(image, "/dev/", strlen("/dev/")) != 0 || access(image, F_OK) == 0 ||
	    !system_is_booting(ctl)) {
		return;
	}
	print_message(path_printf("waiting for %s", image).text);
	for (long waited_us = 0;
	     waited_us < DEVICE_WAIT_S * 1000000L && access(image, F_OK) != 0 && !interrupted();
	     waited_us += DEVICE_POLL_US) {
		usleep(DEVICE_POLL_US);
	}
}

static int
start_entry(struct ctl *ctl, const struct table_entry *entry)
{
	const struct options own = ctl->options;
	int rc;

	if (entry->status != 0) {
		ctl->error = entry->error;
		return entry->status;
	}
	ctl->options = entry->options;
	ctl->options.text[OPT_FOREGROUND] = "";
	for (size_t i = 0; i <= ctl->options.mirror_count; i++) {
		await_device(ctl, options_image(&ctl->options, i));
	}
	rc = command_open(ctl);
	ctl->options = own;
	return rc;
}

int
command_start(struct ctl *ctl)
{
	const char *name = ctl->options.path;
	const struct table_entry *entry = NULL;
	struct table table;
	int rc = table_read(ctl, table_default_path(), &table);

	for (size_t i = 0; i < table.count; i++) {
		if (strcmp(table.entries[i].options.path ?: "", name) == 0 && *name != '\0') {
			entry = &table.entries[i];
		}
	}
	if (rc == 0) {
		rc = entry != NULL ? start_entry(ctl, entry)
				   : mls_error_set(&ctl->error, -EINVAL, "%s has no volume %s",
						   table.path, name);
	}
	table_free(&table);
	return rc;
}
