/* SPDX-License-Identifier: BSD-3-Clause */

#include "device.h"

#include <libgen.h>
#include <signal.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "../files.h"
#include "../key/program.h"
#include "sysfs.h"
#include "users.h"

#define MODPROBE_TIMEOUT_S 60

static const struct driver *const DRIVERS[] = {&UBLK_DRIVER, &NBD_DRIVER};

static const struct driver *
driver_named(const char *name)
{
	for (size_t i = 0; i < MLS_COUNT_OF(DRIVERS); i++) {
		if (strcasecmp(DRIVERS[i]->name, name) == 0) {
			return DRIVERS[i];
		}
	}
	return NULL;
}

int
device_check_driver(const char *driver, struct mls_error *error)
{
	if (driver == NULL || driver_named(driver) != NULL) {
		return 0;
	}
	return mls_error_set(error, -EINVAL, "the driver is \"%s\"; it must be ublk or nbd",
			     driver);
}

/* NULL unless the volume has a device. */
static const struct driver *
owner_of(const struct record *record)
{
	const struct driver *driver = driver_named(record->driver);

	return driver != NULL && record->index >= 0 && driver->owns(record) ? driver : NULL;
}

static struct path
kernel_name(const struct record *record)
{
	const struct driver *driver = driver_named(record->driver);

	return path_printf("%s%d", driver != NULL ? driver->prefix : "", record->index);
}

struct path
device_node(const struct record *record)
{
	return path_printf("/dev/%s", kernel_name(record).text);
}

bool
device_holds(const struct record *record, const char *path)
{
	const struct path own =
		sysfs_read(path_printf("/sys/block/%s/dev", kernel_name(record).text).text);
	struct stat status;
	struct path number, disk;
	dev_t device;

	if (own.text[0] == '\0' ||
	    (stat(path, &status) != 0 && stat(dirname(strdupa(path)), &status) != 0)) {
		return false;
	}
	device = S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev;
	number = path_printf("%u:%u", major(device), minor(device));
	disk = sysfs_read(path_printf("/sys/dev/block/%s/../dev", number.text).text);
	return strcmp(own.text, number.text) == 0 || strcmp(own.text, disk.text) == 0;
}

static struct path
link_of(const struct record *record)
{
	return path_printf(LINK_FOLDER "/%s", record->name);
}

/* Our udev rule reads this file. systemd knows the link only if udev does. */
static struct path
udev_file(const struct record *record)
{
	return path_printf("%s/.%s", record_root(), kernel_name(record).text);
}

static void
tell_udev(const struct record *record)
{
	sysfs_write(path_printf("/sys/block/%s/uevent", kernel_name(record).text).text, "change");
}

/* The link is made here as well, so that it is there on return, and on a system with no udev. */
static int
make_link(struct ctl *ctl, const struct record *record)
{
	const struct path link = link_of(record);
	const mode_t mask = umask(022);

	mkdir(LINK_FOLDER, 0755);
	umask(mask);
	unlink(link.text);
	if (symlink(path_printf("../%s", kernel_name(record).text).text, link.text) != 0 ||
	    !sysfs_write(udev_file(record).text, path_printf("MLS_NAME=%s", record->name).text)) {
		return fail_with_errno(ctl, "make", link.text);
	}
	tell_udev(record);
	return 0;
}

int
device_attach(struct ctl *ctl, struct record *record, const char *only,
	      const struct device_shape *shape)
{
	struct mls_error causes = {""};
	int rc = -ENODEV;

	for (size_t i = 0; i < MLS_COUNT_OF(DRIVERS) && rc == -ENODEV; i++) {
		const struct driver *driver = DRIVERS[i];
		const char *const modprobe[] = {"/sbin/modprobe", "-q", driver->module, NULL};

		if (only != NULL && driver_named(only) != driver) {
			continue;
		}
		/* The driver may be built in, or a container's host may have loaded it. */
		program_run(ctl, modprobe, -1, MODPROBE_TIMEOUT_S);
		snprintf(record->driver, sizeof(record->driver), "%s", driver->name);
		rc = driver->attach(ctl, record, shape);
		mls_error_set(&causes, 0, "%s%s%s", causes.message,
			      causes.message[0] ? ", and " : "", ctl->error.message);
	}
	if (rc == -ENODEV) {
		ctl->error = causes;
	}
	return rc ?: record_write(ctl, record) ?: make_link(ctl, record);
}

bool
device_resize(const struct record *record, uint64_t size_bytes)
{
	const struct driver *driver = owner_of(record);

	return driver != NULL && driver->resize(record, size_bytes) == 0;
}

/* If somebody else removed the device, its number may be another volume's by now. */
static void
remove_link(const struct record *record)
{
	if (strcmp(sysfs_read(udev_file(record).text).text,
		   path_printf("MLS_NAME=%s", record->name).text) == 0) {
		unlink(udev_file(record).text);
	}
	unlink(link_of(record).text);
}

void
device_remove(struct record *record)
{
	const struct driver *driver = owner_of(record);

	if (record->index < 0) {
		return;
	}
	remove_link(record);
	if (driver != NULL) {
		driver->remove(record);
	}
	tell_udev(record);
	record->index = -1;
}

/* Returns as device_close. */
static int
flush_and_stop(struct ctl *ctl, const struct driver *driver, const struct record *record)
{
	int rc = 0, fd = device_claim(ctl, device_node(record).text, link_of(record).text);

	if (fd == -EBUSY) {
		return fd;
	}
	if (fd < 0 || fsync(fd) != 0) {
		rc = mls_error_set(
			&ctl->error, -EIO,
			"%s is closed, but its last flush failed, so writes since the one "
			"before may be lost; the system log has the cause",
			record->name);
	}
	remove_link(record);
	if (driver->stop(record) != 0) {
		kill(record->pid, SIGKILL);
	}
	if (fd >= 0) {
		close(fd);
	}
	return rc;
}

int
device_close(struct ctl *ctl, struct record *record)
{
	const struct driver *driver = record_is_alive(record) ? owner_of(record) : NULL;
	int alive, rc = driver != NULL ? flush_and_stop(ctl, driver, record) : 0;

	if (rc == -EBUSY) {
		return rc;
	}
	alive = record_lock(ctl, record->name, "alive");
	if (alive < 0) {
		return alive;
	}
	close(alive);
	device_remove(record);
	record_remove(record);
	return rc;
}
