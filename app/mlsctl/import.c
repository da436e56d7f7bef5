/* SPDX-License-Identifier: BSD-3-Clause */

/* import: the volume becomes the plain image, followed by zeroes. */

#include "commands.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "format.h"
#include "key/slots.h"
#include "report.h"
#include "session.h"
#include "sizing.h"
#include "terminal.h"
#include "text.h"

struct import_job {
	struct ctl *ctl;
	const char *name;
	int fd;
	/* A second, exclusive descriptor of a block device. */
	int holder;
	/* Of a file or a block device; 0 for a stream. */
	uint64_t size;
	/* The block size that what the source holds was laid out for. */
	int sector_size;
	uint64_t volume_size;
	bool volume_has_data;
	uint64_t offset;
	uint64_t written;
	/* The chunk at `offset`. */
	uint8_t *buf;
	ssize_t len;
};

/* `needed` is 0 for a stream, whose size is unknown. */
static int
refuse_size(struct import_job *job, uint64_t needed)
{
	struct ctl *ctl = job->ctl;
	struct slot_table table;
	uint64_t base_bytes;
	int rc;

	if (needed == 0) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s is larger than the volume's %" PRIu64
				     " bytes; make room with \"mlsctl grow\"",
				     job->name, job->volume_size);
	}
	if ((rc = slot_table_read(ctl, ctl->options.image, &table)) != 0 ||
	    (rc = base_size_for(ctl, table.copies[0].block, needed, image_size(ctl),
				&base_bytes)) != 0) {
		return rc;
	}
	return mls_error_set(&ctl->error, -EINVAL,
			     "%s is larger than the volume's %" PRIu64
			     " bytes; make room with \"mlsctl grow\": %s needs a base of %" PRIu64
			     " MiB",
			     needed > job->size ? "--volume-size" : job->name, job->volume_size,
			     size_text(needed).text, mls_div_up(base_bytes, MLS_MIB));
}

/* A copy of a mounted file system is torn. While we hold a device, nobody can mount it. */
static int
hold_source(struct import_job *job, const struct stat *status)
{
	struct ctl *ctl = job->ctl;
	const char *path = is_stdio_path(ctl->options.path) ? "/proc/self/fd/0" : ctl->options.path;

	if (S_ISREG(status->st_mode)) {
		return mls_file_check_loops(job->fd, job->name, &ctl->error);
	}
	if (!S_ISBLK(status->st_mode)) {
		return 0;
	}
	job->holder = open(path, O_RDONLY | O_EXCL | O_CLOEXEC);
	if (job->holder < 0 && errno == EBUSY) {
		return mls_error_set(
			&ctl->error, -EBUSY,
			"%s is mounted, or held by another program, so a copy would be "
			"torn; unmount it, or import a snapshot of it",
			job->name);
	}
	return job->holder >= 0 && ioctl(job->fd, BLKSSZGET, &job->sector_size) == 0
		       ? 0
		       : fail_with_errno(ctl, "read", job->name);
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
	return hold_source(job, &status);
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
		return refuse_size(job, 0);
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

/* The format of a virtual machine's image that is not raw; NULL for anything else. */
static const char *
container_format(const struct import_job *job)
{
	static const struct {
		const char *name;
		size_t at;
		const char *magic;
	} formats[] = {
		{"qcow2", 0, "QFI\xfb"},	 {"vmdk", 0, "KDMV"},
		{"vhdx", 0, "vhdxfile"},	 {"vpc", 0, "conectix"},
		{"vdi", 64, "\x7f\x10\xda\xbe"},
	};

	for (size_t i = 0; i < MLS_COUNT_OF(formats) && job->offset == 0; i++) {
		const size_t len = strlen(formats[i].magic);

		if ((size_t)job->len >= formats[i].at + len &&
		    memcmp(job->buf + formats[i].at, formats[i].magic, len) == 0) {
			return formats[i].name;
		}
	}
	return NULL;
}

static int
read_first_chunk(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	const char *format;

	job->len = read_chunk(job);
	if (job->len < 0) {
		return fail_with_errno(ctl, "read", job->name);
	}
	/* The likely cause is a failure further up a pipe, and that must not empty the volume. */
	if (job->len == 0 && job->size == 0) {
		return mls_error_set(&ctl->error, -EINVAL, "%s is empty", job->name);
	}
	format = container_format(job);
	if (format != NULL) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"%s is in the format %s, and not a plain image; convert it with "
			"\"qemu-img convert -f %s -O raw FILE plain.img\"",
			job->name, format, format);
	}
	return 0;
}

static uint64_t
needed_bytes(const struct import_job *job)
{
	return mls_max(job->size, job->ctl->options.number[OPT_VOLUME_SIZE]);
}

static void
note_volume_size(struct import_job *job)
{
	struct mls_info info;

	mls_volume_get_info(job->ctl->volume, &info);
	job->volume_size = info.size_bytes;
}

static int
make_volume(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	int rc = read_first_chunk(job);

	/* A partition table counts in sectors, and a file system may refuse larger ones. */
	if (ctl->params.block_size == 0) {
		ctl->params.block_size =
			job->sector_size < (int)MLS_BLOCK_SIZE ? 512 : MLS_BLOCK_SIZE;
	}
	if (rc != 0 || (rc = volume_make(ctl, needed_bytes(job), false)) != 0) {
		return rc;
	}
	note_volume_size(job);
	return 0;
}

/* Makes every check that can refuse the import, before anything is written. */
static int
open_volume(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	int rc;

	if ((rc = session_read_keys(ctl)) != 0 || (rc = volume_preview(ctl)) != 0 ||
	    (rc = volume_for_each_mapped(ctl, stop_at_data, job)) < 0 ||
	    (rc = read_first_chunk(job)) != 0) {
		return rc;
	}
	note_volume_size(job);
	if (needed_bytes(job) > job->volume_size) {
		return refuse_size(job, needed_bytes(job));
	}
	if (job->volume_has_data) {
		rc = confirm(ctl, "replace the data in the volume in %s", ctl->options.image);
	}
	return rc != 0 ? rc : volume_open(ctl, READ_WRITE);
}

static int
copy(struct import_job *job)
{
	struct ctl *ctl = job->ctl;
	ssize_t len = job->len;
	int rc = 0;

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
	struct import_job job = {
		.ctl = ctl, .fd = -1, .holder = -1, .buf = mls_secret_alloc(CHUNK_SIZE)};
	int rc;

	if (job.buf == NULL) {
		return mls_error_set(&ctl->error, -ENOMEM, "out of memory");
	}
	rc = open_source(&job);
	if (rc == 0) {
		rc = image_is_vacant(ctl) ? make_volume(&job) : open_volume(&job);
	}
	if (rc == 0) {
		rc = copy(&job);
	}
	if (job.holder >= 0) {
		close(job.holder);
	}
	if (job.fd >= 0) {
		close(job.fd);
	}
	mls_secret_free(job.buf, CHUNK_SIZE);
	return rc;
}
