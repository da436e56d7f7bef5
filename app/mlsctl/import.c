/* SPDX-License-Identifier: BSD-3-Clause */

/* import: the volume becomes the plain image, followed by zeroes. */

#include "commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "report.h"
#include "session.h"
#include "terminal.h"

struct import_job {
	struct ctl *ctl;
	const char *name;
	int fd;
	/* Of a file or a block device; 0 for a stream. */
	uint64_t size;
	uint64_t volume_size;
	bool volume_has_data;
	uint64_t offset;
	uint64_t written;
	uint8_t *buf;
};

static int
refuse_size(struct import_job *job)
{
	return mls_error_set(&job->ctl->error, -EINVAL,
			     "%s is larger than the volume's %" PRIu64
			     " bytes; make room with \"mlsctl grow\"",
			     job->name, job->volume_size);
}

static int
open_source(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	const char *path = ctl->options.path;
	struct stat status;
	int rc = is_stdio_path(path) ? claim_stdin(ctl) : refuse_image_or_key_file(ctl, path);

	if (rc != 0) {
		return rc;
	}
	job->name = is_stdio_path(path) ? "standard input" : path;
	job->fd = is_stdio_path(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY);
	if (job->fd < 0 || fstat(job->fd, &status) != 0) {
		return fail_with_errno(ctl, "read", job->name);
	}
	if (!is_stdio_path(path) && (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))) {
		off_t size = lseek(job->fd, 0, SEEK_END);

		if (size < 0 || lseek(job->fd, 0, SEEK_SET) != 0) {
			return fail_with_errno(ctl, "read", path);
		}
		job->size = (uint64_t)size;
	}
	return 0;
}

/* Skips a hole, then reads a chunk to `buf`, which is for `offset`. Returns as read_fully. */
static ssize_t
read_chunk(struct import_job *job)
{
	if (job->size > 0) {
		off_t data = lseek(job->fd, (off_t)job->offset, SEEK_DATA);

		if (data < 0 && errno == ENXIO) {
			return 0;
		}
		if (data >= 0) {
			job->offset = (uint64_t)data / MLS_BLOCK_SIZE * MLS_BLOCK_SIZE;
		}
		if (lseek(job->fd, (off_t)job->offset, SEEK_SET) < 0) {
			return -1;
		}
	}
	return read_fully(job->fd, job->buf, CHUNK_SIZE);
}

/* Writes each run of blocks that are not all zeroes. */
static int
write_chunk(struct import_job *job, size_t len)
{
	size_t padded = mls_bytes(mls_div_up(len, MLS_BLOCK_SIZE)), at = 0;
	struct mls_range run;
	int rc = 0;

	if (job->offset + padded > job->volume_size) {
		return refuse_size(job);
	}
	memset(job->buf + len, 0, padded - len);
	while (rc == 0 && next_data_run(job->buf, padded, &at, &run)) {
		rc = volume_io(job->ctl, MLS_IO_WRITE, job->offset + run.offset,
			       job->buf + run.offset, run.length);
		job->written += run.length;
	}
	job->offset += len;
	return rc;
}

static int
stop_at_data(void *arg, struct mls_range range)
{
	((struct import_job *)arg)->volume_has_data = true;
	return 1;
}

/* Makes every check that can refuse the import, before anything is written. */
static int
prepare(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	struct mls_info info;
	int rc = volume_preview(ctl);

	if (rc != 0 || (rc = volume_for_each_mapped(ctl, stop_at_data, job)) < 0) {
		return rc;
	}
	mls_volume_get_info(ctl->volume, &info);
	job->volume_size = info.size_bytes;
	if (job->size > info.size_bytes) {
		return refuse_size(job);
	}
	if (!job->volume_has_data) {
		return 0;
	}
	return confirm(ctl, "replace the data in the volume in %s", ctl->options.image);
}

static int
copy(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	ssize_t len = read_chunk(job);
	int rc;

	if (len < 0) {
		return fail_with_errno(ctl, "read", job->name);
	}
	/* The likely cause is a failure further up a pipe, and that must not empty the volume. */
	if (len == 0 && job->size == 0) {
		return mls_error_set(&ctl->error, -EINVAL, "%s is empty", job->name);
	}
	rc = volume_open(ctl, READ_WRITE);
	if (rc != 0) {
		return rc;
	}
	if (job->volume_has_data) {
		rc = volume_io(ctl, MLS_IO_UNMAP, 0, NULL, job->volume_size);
	}
	while (rc == 0 && len > 0 && (rc = write_chunk(job, (size_t)len)) == 0) {
		progress_show("import", job->offset, job->size);
		len = (size_t)len < CHUNK_SIZE ? 0 : read_chunk(job);
	}
	if (rc == 0) {
		rc = len < 0 ? fail_with_errno(ctl, "read", job->name)
			     : volume_io(ctl, MLS_IO_FLUSH, 0, NULL, 0);
	}
	if (rc != 0) {
		return mls_error_set(&ctl->error, rc, "%s; the volume holds only part of %s",
				     ctl->error.message, job->name);
	}
	report_volume(ctl);
	report_number(ctl, "data_bytes", job->written);
	return 0;
}

int
command_import(struct ctl *ctl)
{
	struct import_job job = {.ctl = ctl, .fd = -1, .buf = mls_secret_alloc(CHUNK_SIZE)};
	int rc = job.buf != NULL ? open_source(&job)
				 : mls_error_set(&ctl->error, -ENOMEM, "out of memory");

	if (rc == 0 && (rc = prepare(&job)) == 0) {
		rc = copy(&job);
	}
	if (job.fd >= 0) {
		close(job.fd);
	}
	mls_secret_free(job.buf, CHUNK_SIZE);
	return rc;
}
