/* SPDX-License-Identifier: BSD-3-Clause */

#include "snapshot/output.h"

#include <libgen.h>

#include "spdk/stdinc.h"
#include "spdk/string.h"

#define WAIT_MS 100
#define PIPE_BYTES (1 << 20)

static int
fail(const struct vbdev_mls_output *output, const char *verb, struct mls_error *error)
{
	const int rc = -errno;

	return mls_error_set(error, rc, "cannot %s %s: %s", verb, output->path, spdk_strerror(-rc));
}

/* Leaves no descriptor if a pipe has no reader yet. */
static int
open_pipe(struct vbdev_mls_output *output, struct mls_error *error)
{
	output->fd = open(output->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (output->fd >= 0) {
		fcntl(output->fd, F_SETPIPE_SZ, PIPE_BYTES);
	}
	return output->fd >= 0 || errno == ENXIO ? 0 : fail(output, "open", error);
}

int
vbdev_mls_output_open(struct vbdev_mls_output *output, struct mls_error *error)
{
	struct stat status;
	const bool exists = stat(output->path, &status) == 0;

	output->fd = -1;
	if (exists && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))) {
		return open_pipe(output, error);
	}
	if (exists && (!S_ISREG(status.st_mode) || status.st_size > 0)) {
		return mls_error_set(
			error, -EEXIST,
			"%s exists, and a stream overwrites nothing: give a new file, or "
			"a pipe",
			output->path);
	}
	output->temporary = spdk_sprintf_alloc("%s.XXXXXX", output->path);
	output->fd = output->temporary ? mkostemp(output->temporary, O_CLOEXEC) : -1;
	return output->fd >= 0 ? 0 : fail(output, "create", error);
}

int
vbdev_mls_output_write(struct vbdev_mls_output *output, const void *data, size_t len,
		       struct mls_error *error)
{
	int rc = 0;

	while (len > 0 && rc == 0) {
		const ssize_t written = output->fd >= 0 ? write(output->fd, data, len) : 0;

		if (written > 0) {
			data = (const char *)data + written;
			len -= written;
		} else if (written < 0 && errno != EAGAIN && errno != EINTR) {
			rc = fail(output, "write to", error);
		} else if (atomic_load(output->cancelled)) {
			rc = -ECANCELED;
		} else {
			poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, WAIT_MS);
			rc = output->fd < 0 ? open_pipe(output, error) : 0;
		}
	}
	return rc;
}

static int
keep_file(struct vbdev_mls_output *output, struct mls_error *error)
{
	int folder;
	int rc;

	if (fsync(output->fd) != 0 || rename(output->temporary, output->path) != 0) {
		rc = fail(output, "write to", error);
		unlink(output->temporary);
		return rc;
	}
	folder = open(dirname(output->temporary), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	rc = folder >= 0 && fsync(folder) == 0 ? 0 : fail(output, "sync the folder of", error);
	if (folder >= 0) {
		close(folder);
	}
	return rc;
}

int
vbdev_mls_output_close(struct vbdev_mls_output *output, int status, struct mls_error *error)
{
	if (output->fd >= 0 && output->temporary && status == 0) {
		status = keep_file(output, error);
	} else if (output->fd >= 0 && output->temporary) {
		unlink(output->temporary);
	}
	if (output->fd >= 0) {
		close(output->fd);
	}
	free(output->temporary);
	return status;
}
