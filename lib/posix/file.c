/* SPDX-License-Identifier: BSD-3-Clause */

/* A device that does each request as it is submitted, and reports it at the next poll. */

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "mls/posix.h"

#define FILE_OF(pointer, member) MLS_CONTAINER(pointer, struct mls_file, member)

struct mls_file {
	struct mls_device device;
	struct mls_device_queue queue;
	struct mls_loop *loop;
	int fd;
	/* Linux reports a failed write-back once and drops the pages, so it must be remembered. */
	int flush_status;
	/* Requests that have ended, with the status in device_data. `report` is posted if any. */
	struct mls_device_request *ended;
	struct mls_device_request **ended_tail;
	struct mls_task report;
};

static uint64_t
file_block_count(struct mls_device *device)
{
	off_t size = lseek(FILE_OF(device, device)->fd, 0, SEEK_END);

	return size < 0 ? 0 : (uint64_t)size / MLS_BLOCK_SIZE;
}

static void *
file_alloc(struct mls_device *device, size_t len)
{
	void *buf;

	return posix_memalign(&buf, MLS_BLOCK_SIZE, len) == 0 ? buf : NULL;
}

static void
file_free(struct mls_device *device, void *buf)
{
	free(buf);
}

static int
transfer(int fd, bool write, char *buf, size_t len, off_t offset)
{
	while (len > 0) {
		ssize_t moved = write ? pwrite(fd, buf, len, offset) : pread(fd, buf, len, offset);

		if (moved > 0) {
			buf += moved;
			offset += moved;
			len -= (size_t)moved;
		} else if (moved == 0 || errno != EINTR) {
			return moved == 0 ? -EIO : -errno;
		}
	}
	return 0;
}

static int
perform(struct mls_file *file, const struct mls_device_request *request)
{
	off_t offset = (off_t)mls_bytes(request->block);
	size_t len = mls_bytes(request->count);

	switch (request->op) {
	case MLS_DEVICE_READ:
	case MLS_DEVICE_WRITE:
		return transfer(file->fd, request->op == MLS_DEVICE_WRITE, request->buf, len,
				offset);
	case MLS_DEVICE_FLUSH:
		if (file->flush_status == 0 && TEMP_FAILURE_RETRY(fdatasync(file->fd)) != 0) {
			file->flush_status = -errno;
		}
		return file->flush_status;
	case MLS_DEVICE_UNMAP:
		/* An unmap is a hint, and not every file system or drive takes it. */
		if (TEMP_FAILURE_RETRY(fallocate(file->fd,
						 FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
						 (off_t)len)) != 0 &&
		    errno != EOPNOTSUPP) {
			return -errno;
		}
		return 0;
	}
	return -EINVAL;
}

static void
file_report(struct mls_task *task)
{
	struct mls_file *file = FILE_OF(task, report);
	struct mls_device_request *request = file->ended, *next;

	file->ended = NULL;
	file->ended_tail = &file->ended;
	for (; request != NULL; request = next) {
		next = request->next;
		request->done(request, (int)(intptr_t)request->device_data);
	}
}

static void
file_submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct mls_file *file = FILE_OF(queue, queue);

	request->device_data = (void *)(intptr_t)perform(file, request);
	request->next = NULL;
	if (file->ended == NULL) {
		mls_thread_post(mls_loop_thread(file->loop), &file->report);
	}
	*file->ended_tail = request;
	file->ended_tail = &request->next;
}

/* Whether `link`, a loop device's backing_file in sysfs, names the file of `status`. */
static bool
backs_loop_device(const char *link, const struct stat *status)
{
	char path[PATH_MAX + 1] = "";
	FILE *file = fopen(link, "re");
	struct stat backing;

	if (file != NULL) {
		/* The path ends with a line feed. */
		path[mls_max(fread(path, 1, PATH_MAX, file), 1) - 1] = '\0';
		fclose(file);
	}
	return stat(path, &backing) == 0 && backing.st_dev == status->st_dev &&
	       backing.st_ino == status->st_ino;
}

/* A loop device takes no lock on its file, and O_EXCL does not see it. */
int
mls_file_check_loops(int fd, const char *path, struct mls_error *error)
{
	struct stat status;
	bool held = false;
	glob_t loops;

	if (fstat(fd, &status) != 0 ||
	    glob("/sys/block/loop*/loop/backing_file", 0, NULL, &loops) != 0) {
		return 0;
	}
	for (size_t i = 0; i < loops.gl_pathc && !held; i++) {
		held = backs_loop_device(loops.gl_pathv[i], &status);
	}
	globfree(&loops);
	return held ? mls_error_set(error, -EBUSY,
				    "%s is in use by a loop device, and may be mounted: detach it "
				    "with losetup -d",
				    path)
		    : 0;
}

int
mls_file_lock(int fd, const char *path, bool read_only, struct mls_error *error)
{
	struct flock lock = {.l_type = read_only ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET};

	if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
		return read_only ? 0 : mls_file_check_loops(fd, path, error);
	}
	if (errno == EAGAIN || errno == EACCES) {
		return mls_error_set(
			error, -EBUSY,
			"%s is in use by a target or by mlsctl; close the volume there "
			"first, with bdev_mls_delete if it is a target",
			path);
	}
	return mls_error_set(error, -errno, "cannot lock %s: %s", path, strerror(errno));
}

/* Returns the descriptor or a negative errno. */
static int
open_base(const char *path, bool read_only, struct mls_error *error)
{
	int flags = (read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC;
	struct stat status;
	int fd = -1;

	if (stat(path, &status) == 0) {
		if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
			return mls_error_set(error, -EINVAL,
					     "%s is neither a file nor a block device", path);
		}
		/* On a block device, O_EXCL fails if the kernel has it mounted or mapped. */
		fd = open(path, S_ISBLK(status.st_mode) && !read_only ? flags | O_EXCL : flags);
	}
	if (fd >= 0) {
		return fd;
	}
	if (errno == EBUSY) {
		return mls_error_set(error, -EBUSY,
				     "%s is in use: it is mounted, or held by another "
				     "program",
				     path);
	}
	return mls_error_set(error, -errno, "cannot open %s: %s", path, strerror(errno));
}

int
mls_file_open(struct mls_loop *loop, const char *path, bool read_only, struct mls_file **opened,
	      struct mls_error *error)
{
	int fd = open_base(path, read_only, error);
	struct mls_file *file;
	int rc;

	if (fd < 0) {
		return fd;
	}
	rc = mls_file_lock(fd, path, read_only, error);
	if (rc != 0) {
		close(fd);
		return rc;
	}
	file = malloc(sizeof(*file));
	if (file == NULL) {
		close(fd);
		return mls_error_set(error, -ENOMEM, "no memory to open %s", path);
	}
	*file = (struct mls_file){
		.device.block_count = file_block_count,
		.device.alloc = file_alloc,
		.device.free = file_free,
		.device.can_flush = true,
		.device.can_unmap = true,
		.queue.submit = file_submit,
		.loop = loop,
		.fd = fd,
		.ended_tail = &file->ended,
		.report.fn = file_report,
	};
	*opened = file;
	return 0;
}

void
mls_file_close(struct mls_file *file)
{
	if (file != NULL) {
		close(file->fd);
		free(file);
	}
}

void
mls_file_fill_params(struct mls_file *file, struct mls_volume_params *params)
{
	params->device = &file->device;
	params->writer.thread = mls_loop_thread(file->loop);
	params->writer.queue = &file->queue;
}

int
mls_file_fd(const struct mls_file *file)
{
	return file->fd;
}

bool
mls_path_is_stable(const char *path)
{
	static const char by_id[] = "/dev/disk/by-id/";
	struct stat status;

	return strncmp(path, by_id, strlen(by_id)) == 0 ||
	       (stat(path, &status) == 0 && S_ISREG(status.st_mode));
}
