/* SPDX-License-Identifier: BSD-3-Clause */

#include "files.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "key/source.h"
#include "terminal.h"

int
fail_with_errno(struct ctl *ctl, const char *verb, const char *path)
{
	return mls_error_set(&ctl->error, -EIO, "cannot %s %s: %s", verb, path, strerror(errno));
}

int
random_bytes(struct ctl *ctl, void *buf, size_t len)
{
	return mls_system_random(mls_loop_executor(ctl->loop), buf, len) == 0
		       ? 0
		       : mls_error_set(&ctl->error, -EIO, "the system gives no random bytes");
}

ssize_t
read_fully(int fd, void *buf, size_t len)
{
	size_t done = 0;
	ssize_t got = 1;

	while (done < len && got > 0) {
		got = interrupted() ? -1 : read(fd, (char *)buf + done, len - done);
		done += (size_t)got;
	}
	return got < 0 ? -1 : (ssize_t)done;
}

int
write_fully(int fd, const void *buf, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t put = interrupted() ? -1 : write(fd, (const char *)buf + done, len - done);

		if (put < 0) {
			return -1;
		}
		done += (size_t)put;
	}
	return 0;
}

bool
next_data_run(const uint8_t *buf, size_t len, size_t *at, struct mls_range *run)
{
	while (*at < len && mls_is_zero(buf + *at, MLS_BLOCK_SIZE)) {
		*at += MLS_BLOCK_SIZE;
	}
	run->offset = *at;
	while (*at < len && !mls_is_zero(buf + *at, MLS_BLOCK_SIZE)) {
		*at += MLS_BLOCK_SIZE;
	}
	run->length = *at - run->offset;
	return run->length > 0;
}

int
reserve_standard_fds(struct ctl *ctl)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		/* Opened the wrong way round, so that using it still fails. */
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd) {
			return fail_with_errno(ctl, "open", "/dev/null");
		}
	}
	return 0;
}

int
claim_stdin(struct ctl *ctl)
{
	if (ctl->stdin_claimed) {
		return mls_error_set(&ctl->error, -EINVAL, "only one file can be standard input");
	}
	ctl->stdin_claimed = true;
	return 0;
}

bool
is_same_file(const struct stat *known, const char *path)
{
	struct stat other;

	return path != NULL && !is_stdio_path(path) && stat(path, &other) == 0 &&
	       ((known->st_dev == other.st_dev && known->st_ino == other.st_ino) ||
		(S_ISBLK(known->st_mode) && S_ISBLK(other.st_mode) &&
		 known->st_rdev == other.st_rdev));
}

int
refuse_key_file(struct ctl *ctl, const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && is_same_file(&status, source_path(ctl->options.keys))) {
		return mls_error_set(&ctl->error, -EINVAL, "%s is the key file", path);
	}
	return 0;
}

int
refuse_image_or_key_file(struct ctl *ctl, const char *path)
{
	struct stat status;

	for (size_t i = 0; i <= ctl->options.mirror_count && stat(path, &status) == 0; i++) {
		if (is_same_file(&status, options_image(&ctl->options, i))) {
			return mls_error_set(&ctl->error, -EINVAL, "%s is the volume's own image",
					     path);
		}
	}
	return refuse_key_file(ctl, path);
}

int
sync_parent_directory(struct ctl *ctl, const char *path)
{
	int fd = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY);
	int rc = fd >= 0 && fsync(fd) == 0 ? 0 : fail_with_errno(ctl, "sync the folder of", path);

	if (fd >= 0) {
		close(fd);
	}
	return rc;
}

/* Opens an output that exists, checks that it is not in use, and asks before overwriting it. */
static int
open_existing(struct ctl *ctl, struct output *output, const struct stat *status, uint64_t size)
{
	int rc;

	output->fd = open(output->name, S_ISBLK(status->st_mode) ? O_WRONLY | O_EXCL : O_WRONLY);
	if (output->fd < 0 && errno == EBUSY) {
		return mls_error_set(&ctl->error, -EBUSY,
				     "%s is in use: it is mounted, or held by another program",
				     output->name);
	}
	if (output->fd < 0) {
		return fail_with_errno(ctl, "write to", output->name);
	}
	if (!S_ISREG(status->st_mode) && !S_ISBLK(status->st_mode)) {
		return 0;
	}
	rc = mls_file_lock(output->fd, output->name, false, &ctl->error);
	if (rc != 0 || (S_ISREG(status->st_mode) && status->st_size == 0)) {
		return rc;
	}
	if (S_ISBLK(status->st_mode) &&
	    (lseek(output->fd, 0, SEEK_END) < (off_t)size || lseek(output->fd, 0, SEEK_SET) != 0)) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s must hold at least %" PRIu64 " bytes", output->name, size);
	}
	return confirm(ctl, "overwrite %s", output->name);
}

static int
create_temporary(struct ctl *ctl, struct output *output, bool replaces)
{
	char *temporary;

	/* Through a symbolic link, it is the target that is replaced. */
	output->final = replaces ? realpath(output->name, NULL) : strdup(output->name);
	if (output->final == NULL ||
	    asprintf(&temporary, "%s/.mlsctl-XXXXXX", dirname(strdupa(output->final))) < 0) {
		return fail_with_errno(ctl, "create", output->name);
	}
	if (replaces) {
		close(output->fd);
	}
	output->fd = mkstemp(temporary);
	if (output->fd < 0) {
		fail_with_errno(ctl, "create", output->name);
		free(temporary);
		return -EIO;
	}
	output->temporary = temporary;
	return 0;
}

int
output_open(struct ctl *ctl, struct output *output, const char *path, uint64_t size)
{
	struct stat status;
	bool exists;
	int rc;

	if (is_stdio_path(path)) {
		*output = (struct output){.fd = dup(STDOUT_FILENO), .name = "standard output"};
		ctl->stdout_has_data = true;
		return 0;
	}
	*output = (struct output){.fd = -1, .name = path};
	exists = stat(path, &status) == 0;
	rc = refuse_image_or_key_file(ctl, path);
	if (rc == 0 && exists) {
		rc = open_existing(ctl, output, &status, size);
	}
	if (rc == 0 && (!exists || S_ISREG(status.st_mode))) {
		rc = create_temporary(ctl, output, exists);
	}
	return rc != 0 ? output_close(ctl, output, rc) : 0;
}

int
output_close(struct ctl *ctl, struct output *output, int rc)
{
	/* A pipe or a terminal has nothing to sync. */
	if (rc == 0 && fsync(output->fd) != 0 && errno != EINVAL) {
		rc = fail_with_errno(ctl, "write to", output->name);
	}
	if (output->fd >= 0) {
		close(output->fd);
	}
	if (output->temporary != NULL) {
		if (rc == 0 && rename(output->temporary, output->final) != 0) {
			rc = fail_with_errno(ctl, "create", output->name);
		}
		if (rc == 0) {
			rc = sync_parent_directory(ctl, output->final);
		} else {
			unlink(output->temporary);
		}
	}
	free(output->temporary);
	free(output->final);
	return rc;
}
