/* SPDX-License-Identifier: BSD-3-Clause */

#include "image_lock.h"

#include "spdk/string.h"

#include "mls/posix.h"

#include "stack.h"

struct attempt {
	bool read_only;
	int fd;
	struct mls_error *error;
};

static bool
is_image(const struct spdk_bdev *bdev)
{
	return vbdev_mls_bdev_is(bdev, "aio") || vbdev_mls_bdev_is(bdev, "uring");
}

/* O_EXCL fails on a block device that is mounted or mapped. Linux ignores it on other files. */
static int
open_image(struct attempt *attempt, const char *path)
{
	attempt->fd = open(path, (attempt->read_only ? O_RDONLY : O_RDWR | O_EXCL) | O_CLOEXEC);
	if (attempt->fd >= 0) {
		return 0;
	}
	if (errno != EBUSY) {
		return -errno;
	}
	return mls_error_set(attempt->error, -EBUSY,
			     "%s is in use: it is mounted, or held by another volume or program",
			     path);
}

static int
lock_path(void *arg, const char *path)
{
	struct attempt *attempt = arg;
	int rc = open_image(attempt, path);

	if (rc != 0) {
		return rc;
	}
	rc = mls_file_lock(attempt->fd, path, attempt->read_only, attempt->error);
	if (rc != 0) {
		close(attempt->fd);
		attempt->fd = -1;
	}
	return rc;
}

/*
 * Several volumes can share an image through a split or an lvol store, so each only tries its lock.
 * A GPT partition may have mounted neighbours, and a volume below holds its own image.
 */
static int
try_lock_below(void *error, struct spdk_bdev *bdev)
{
	struct attempt attempt = {.fd = -1, .error = error};
	int rc;

	if (vbdev_mls_bdev_is(bdev, "gpt") || vbdev_mls_bdev_is(bdev, "mls")) {
		return 0;
	}
	if (!is_image(bdev)) {
		return vbdev_mls_bdev_each_lower(bdev, try_lock_below, error);
	}
	rc = vbdev_mls_bdev_each_field(bdev, "filename", lock_path, &attempt);
	if (attempt.fd >= 0) {
		close(attempt.fd);
	}
	return rc == -EBUSY ? rc : 0;
}

int
vbdev_mls_lock_image(struct spdk_bdev *bdev, bool read_only, int *fd, struct mls_error *error)
{
	struct attempt attempt = {.read_only = read_only, .fd = -1, .error = error};
	int rc = 0;

	if (is_image(bdev)) {
		rc = vbdev_mls_bdev_each_field(bdev, "filename", lock_path, &attempt);
	} else if (!read_only) {
		rc = try_lock_below(error, bdev);
	}
	*fd = attempt.fd;
	if (rc == 0 || rc == -EBUSY) {
		return rc;
	}
	SPDK_WARNLOG("cannot lock the file of base '%s' (%s): nothing keeps mlsctl off it\n",
		     spdk_bdev_get_name(bdev), spdk_strerror(-rc));
	return 0;
}
