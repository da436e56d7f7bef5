/* SPDX-License-Identifier: BSD-3-Clause */

#include "users.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "../files.h"
#include "sysfs.h"

/* udev looks into a device after each change, which is no reason to refuse. */
#define UDEV_TRIES 100
#define UDEV_PAUSE_US 100000

/* Whether `path` leads to the disk or to one of its partitions. Waits for no network. */
static bool
leads_to(const char *path, dev_t disk)
{
	struct statx status;
	struct path parent;

	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0 ||
	    !S_ISBLK(status.stx_mode)) {
		return false;
	}
	parent = path_printf("/sys/dev/block/%u:%u/../dev", status.stx_rdev_major,
			     status.stx_rdev_minor);
	return makedev(status.stx_rdev_major, status.stx_rdev_minor) == disk ||
	       strcmp(sysfs_read(parent.text).text,
		      path_printf("%u:%u", major(disk), minor(disk)).text) == 0;
}

/* Describes the first process or loop device that has the disk; empty if none has. */
static struct path
find_user(dev_t disk)
{
	struct path user = {""};
	glob_t found = {0};

	glob("/sys/block/loop*/loop/backing_file", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && user.text[0] == '\0'; i++) {
		const char *loop = found.gl_pathv[i] + strlen("/sys/block/");

		if (leads_to(sysfs_read(found.gl_pathv[i]).text, disk)) {
			user = path_printf("/dev/%.*s", (int)strcspn(loop, "/"), loop);
		}
	}
	globfree(&found);
	found = (glob_t){0};
	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && user.text[0] == '\0'; i++) {
		long pid = strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);

		if (pid != getpid() && leads_to(found.gl_pathv[i], disk)) {
			user = path_printf(
				"process %ld (%s)", pid,
				sysfs_read(path_printf("/proc/%ld/comm", pid).text).text);
		}
	}
	globfree(&found);
	return user;
}

int
device_claim(struct ctl *ctl, const char *node, const char *shown)
{
	int fd = open(node, O_RDONLY | O_EXCL | O_CLOEXEC);
	struct stat status;
	struct path user;

	if (fd < 0 && errno == EBUSY) {
		return mls_error_set(&ctl->error, -EBUSY,
				     "%s is in use: it is mounted, or part of another device",
				     shown);
	}
	if (fd < 0 || fstat(fd, &status) != 0) {
		return fail_with_errno(ctl, "open", node);
	}
	user = find_user(status.st_rdev);
	for (int i = 0; i < UDEV_TRIES && strstr(user.text, "udev") != NULL; i++) {
		usleep(UDEV_PAUSE_US);
		user = find_user(status.st_rdev);
	}
	if (user.text[0] == '\0') {
		return fd;
	}
	close(fd);
	return mls_error_set(&ctl->error, -EBUSY, "%s is in use by %s", shown, user.text);
}
