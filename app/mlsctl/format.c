/* SPDX-License-Identifier: BSD-3-Clause */

/* format and grow, which both may set the size of the image. */

#include "commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "header.h"
#include "report.h"
#include "session.h"
#include "terminal.h"
#include "text.h"

/* Checks that --size, if given, fits the image. */
static int
check_size(struct ctl *ctl)
{
	uint64_t size = ctl->options.number[OPT_SIZE], present = image_size(ctl);
	struct stat status;

	if (size == 0 || size == present) {
		return 0;
	}
	if (fstat(mls_file_fd(ctl->file), &status) != 0 || !S_ISREG(status.st_mode)) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s is a device, whose size is its own; leave --size out",
				     ctl->options.image);
	}
	if (size < (uint64_t)status.st_size) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "--size is less than the %s of %s, and mlsctl shrinks nothing",
				     size_text(present).text, ctl->options.image);
	}
	return 0;
}

static int
apply_size(struct ctl *ctl)
{
	uint64_t size = ctl->options.number[OPT_SIZE];

	if (size > image_size(ctl) && ftruncate(mls_file_fd(ctl->file), (off_t)size) != 0) {
		return fail_with_errno(ctl, "extend", ctl->options.image);
	}
	return 0;
}

/* The same test as MLS_FORMAT_IF_BLANK. That mode would open an existing volume, not report it. */
static bool
is_blank(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END), span = (off_t)mls_min((uint64_t)size, MLS_MIB);
	uint8_t *buf = malloc(MLS_MIB);
	bool blank = buf != NULL && size >= 0;

	for (int end = 0; end < 2 && blank; end++) {
		blank = pread(fd, buf, (size_t)span, end ? size - span : 0) == span &&
			mls_is_zero(buf, (size_t)span);
	}
	free(buf);
	return blank;
}

static int
choose_format_mode(struct ctl *ctl)
{
	struct header copies[HEADER_COPIES];
	const char *path = ctl->options.image;

	ctl->params.format = MLS_FORMAT_FORCE;
	headers_read(ctl, copies);
	if (headers_present(copies)) {
		return confirm(ctl, "destroy the volume in %s, which is not blank", path);
	}
	if (!is_blank(mls_file_fd(ctl->file))) {
		return confirm(ctl, "destroy the data in %s, which is not blank", path);
	}
	/* This way the engine refuses an anchor that holds another volume. */
	if (ctl->options.text[OPT_FORCE] == NULL) {
		ctl->params.format = MLS_FORMAT_IF_BLANK;
	}
	return 0;
}

static int
format_image(struct ctl *ctl)
{
	int rc;

	apply_key_name(ctl, ctl->keys->given);
	if ((rc = image_open(ctl, READ_WRITE)) != 0 || (rc = check_size(ctl)) != 0 ||
	    (rc = mls_volume_params_check(&ctl->params, &ctl->error)) != 0 ||
	    (rc = choose_format_mode(ctl)) != 0 || (rc = apply_size(ctl)) != 0 ||
	    (rc = volume_open(ctl, READ_WRITE)) != 0) {
		return rc;
	}
	report_volume(ctl);
	return 0;
}

int
command_format(struct ctl *ctl)
{
	const char *path = ctl->options.image;
	int fd, rc;

	if (access(path, F_OK) == 0 || errno != ENOENT) {
		return format_image(ctl);
	}
	if (ctl->options.number[OPT_SIZE] == 0) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s does not exist; give --size to create it", path);
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
	if (fd < 0) {
		return fail_with_errno(ctl, "create", path);
	}
	close(fd);
	rc = format_image(ctl);
	if (rc != 0) {
		unlink(path);
		return rc;
	}
	return sync_parent_directory(ctl, path);
}

int
command_grow(struct ctl *ctl)
{
	struct mls_info before, after;
	int rc;

	if ((rc = image_open(ctl, READ_WRITE)) != 0 || (rc = check_size(ctl)) != 0 ||
	    (rc = volume_open(ctl, READ_WRITE)) != 0 || (rc = apply_size(ctl)) != 0) {
		return rc;
	}
	mls_volume_get_info(ctl->volume, &before);
	mls_volume_grow(ctl->volume, &ctl->call);
	rc = volume_wait(ctl);
	if (rc != 0) {
		return rc;
	}
	mls_volume_get_info(ctl->volume, &after);
	report_volume(ctl);
	report_number(ctl, "added_bytes", after.size_bytes - before.size_bytes);
	return 0;
}
