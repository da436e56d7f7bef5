/* SPDX-License-Identifier: BSD-3-Clause */

#include "systemd.h"

#include <ctype.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "../terminal.h"
#include "device.h"

struct path
unit_name_of(const char *path)
{
	struct path name;
	char *out = name.text;

	for (const char *in = path; *in != '\0' && out < name.text + sizeof(name.text) - 8; in++) {
		const unsigned char c = (unsigned char)*in;

		if (c == '/') {
			if (out > name.text && in[1] != '/' && in[1] != '\0') {
				*out++ = '-';
			}
		} else if (isalnum(c) || c == '_' || c == ':' || (c == '.' && out > name.text)) {
			*out++ = (char)c;
		} else {
			out += sprintf(out, "\\x%02x", c);
		}
	}
	*out = '\0';
	return name;
}

static int
start_scope(sd_bus *bus, const struct record *record, sd_bus_error *error)
{
	const struct path scope = path_printf("mls-%s-%d.scope", record->name, record->pid);
	const struct path title = path_printf("Secure volume " LINK_FOLDER "/%s", record->name);
	/* systemd orders every mount after this target of its device. */
	const struct path target =
		path_printf("blockdev@%s.target", unit_name_of(device_node(record).text).text);

	/* clang-format off */
	return sd_bus_call_method(bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
		"org.freedesktop.systemd1.Manager", "StartTransientUnit", error, NULL,
		"ssa(sv)a(sa(sv))", scope.text, "fail", 9,
		"Description", "s", title.text,
		"PIDs", "au", 2, (uint32_t)getpid(), (uint32_t)record->pid,
		"Slice", "s", "system.slice",
		"CollectMode", "s", "inactive-or-failed",
		"DefaultDependencies", "b", 0,
		"Conflicts", "as", 1, "umount.target",
		"Before", "as", 2, "umount.target", target.text,
		"Wants", "as", 1, target.text,
		"RequiresMountsFor", "as", 1, record->image.text,
		0);
	/* clang-format on */
}

void
systemd_adopt(const struct record *record)
{
	sd_bus_error error = SD_BUS_ERROR_NULL;
	sd_bus *bus = NULL;
	int rc;

	if (sd_booted() <= 0) {
		return;
	}
	rc = sd_bus_open_system(&bus);
	if (rc < 0 || (rc = start_scope(bus, record, &error)) < 0) {
		print_message(
			path_printf("systemd does not know of the volume (%s), so unmount and "
				    "close it before you log out or shut down",
				    error.message ?: strerror(-rc))
				.text);
	}
	sd_bus_error_free(&error);
	sd_bus_flush_close_unref(bus);
}
