/* SPDX-License-Identifier: BSD-3-Clause */

/* format and grow, which both may set the size of the image. */

#include "format.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "volume/format/marker.h"

#include "commands.h"
#include "files.h"
#include "header.h"
#include "key/obtain.h"
#include "report.h"
#include "session.h"
#include "sizing.h"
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

/* The size that the image must have: for hosts to get `ctl->volume_bytes`, or else --size. */
static int
size_needed(struct ctl *ctl, uint64_t *size)
{
	*size = ctl->options.number[OPT_SIZE];
	return ctl->volume_bytes > 0
		       ? base_size_for(ctl, NULL, ctl->volume_bytes, image_size(ctl), size)
		       : 0;
}

static int
check_volume_fits(struct ctl *ctl)
{
	const uint64_t present = image_size(ctl);
	struct stat status;
	uint64_t size;
	int rc = size_needed(ctl, &size);

	if (rc == 0 && size > present &&
	    (fstat(mls_file_fd(ctl->file), &status) != 0 || !S_ISREG(status.st_mode))) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s has %s, and a volume of %s needs a base of %" PRIu64
				     " MiB",
				     ctl->options.image, size_text(present).text,
				     size_text(ctl->volume_bytes).text, (uint64_t)(size / MLS_MIB));
	}
	return rc;
}

static int
apply_size(struct ctl *ctl)
{
	uint64_t size;
	int rc = size_needed(ctl, &size);

	if (rc == 0 && size > image_size(ctl) &&
	    ftruncate(mls_file_fd(ctl->file), (off_t)size) != 0) {
		return fail_with_errno(ctl, "extend", ctl->options.image);
	}
	return rc;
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

bool
path_is_vacant(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint8_t copy_b[MLS_BLOCK_SIZE] = {0};
	bool vacant;

	if (fd < 0) {
		return errno == ENOENT;
	}
	/* Copy B of the header lies just beyond the first MiB. */
	vacant = is_blank(fd) &&
		 pread(fd, copy_b, sizeof(copy_b), (off_t)mls_bytes(MLS_HEADER_B_BLOCK)) >= 0 &&
		 mls_is_zero(copy_b, sizeof(copy_b));
	close(fd);
	return vacant;
}

static bool
belongs_to_volume(uint64_t block, const uint8_t *bytes)
{
	struct mls_info info;

	if (block == MLS_MARKER_BLOCK || mls_is_zero(bytes, MLS_BLOCK_SIZE)) {
		return true;
	}
	return (block == MLS_HEADER_A_BLOCK || block == MLS_HEADER_SPARE_BLOCK ||
		block == MLS_HEADER_B_BLOCK) &&
	       mls_header_inspect(bytes, &info, NULL) == 0;
}

bool
path_starts_as_volume(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	uint8_t bytes[MLS_BLOCK_SIZE];
	bool ours = fd >= 0;

	for (uint64_t block = 0; block <= MLS_HEADER_B_BLOCK && ours; block++) {
		ours = pread(fd, bytes, sizeof(bytes), (off_t)mls_bytes(block)) == MLS_BLOCK_SIZE &&
		       belongs_to_volume(block, bytes);
	}
	if (fd >= 0) {
		close(fd);
	}
	return ours;
}

bool
image_is_vacant(struct ctl *ctl)
{
	bool vacant = true;

	for (size_t i = 0; i <= ctl->options.mirror_count; i++) {
		vacant &= path_is_vacant(options_image(&ctl->options, i));
	}
	return vacant;
}

static int
choose_format_mode(struct ctl *ctl)
{
	struct header copies[HEADER_COPIES];
	const bool blank = is_blank(mls_file_fd(ctl->file));

	headers_read(ctl, copies);
	/* Otherwise the engine refuses an anchor that holds another volume. */
	if (headers_present(copies) || !blank || ctl->options.text[OPT_FORCE] != NULL) {
		ctl->params.format = MLS_FORMAT_FORCE;
	}
	return headers_present(copies) || !blank
		       ? confirm(ctl, "destroy the %s in %s, which is not blank",
				 headers_present(copies) ? "volume" : "data", ctl->options.image)
		       : 0;
}

static int
has_content(struct ctl *ctl)
{
	return !is_blank(mls_file_fd(ctl->file));
}

/*
 * What the image held before may have left signatures where a new volume writes nothing: between
 * the headers, and at the end. udev would take it for a member of a RAID set, and assemble that.
 */
static int
wipe_signatures(struct ctl *ctl)
{
	static const uint8_t zeroes[MLS_BLOCK_SIZE];
	const int fd = mls_file_fd(ctl->file);
	const off_t end = lseek(fd, 0, SEEK_END);
	bool wiped = end >= (off_t)MLS_MIN_BASE_BYTES;

	for (uint64_t block = 0; block < MLS_HEADER_B_BLOCK && wiped; block++) {
		const off_t at = (off_t)mls_bytes(block);
		const bool ours = block == MLS_HEADER_A_BLOCK || block == MLS_MARKER_BLOCK;

		wiped = (ours || pwrite(fd, zeroes, MLS_BLOCK_SIZE, at) == MLS_BLOCK_SIZE) &&
			pwrite(fd, zeroes, MLS_BLOCK_SIZE, end - at - MLS_BLOCK_SIZE) ==
				MLS_BLOCK_SIZE;
	}
	return wiped && fdatasync(fd) == 0
		       ? 0
		       : fail_with_errno(ctl, "wipe old signatures from", ctl->options.image);
}

static int
format_image(struct ctl *ctl, bool may_destroy)
{
	bool was_blank;
	int rc;

	ctl->params.format = MLS_FORMAT_IF_BLANK;
	if ((rc = image_open(ctl, READ_WRITE)) != 0 ||
	    (rc = for_each_image(ctl, check_size)) != 0 ||
	    (rc = mls_volume_params_check(&ctl->params, &ctl->error)) != 0 ||
	    (rc = for_each_image(ctl, check_volume_fits)) != 0 ||
	    (may_destroy && (rc = for_each_image(ctl, choose_format_mode)) != 0)) {
		return rc;
	}
	if (!may_destroy && !image_is_vacant(ctl)) {
		return mls_error_set(&ctl->error, -EBUSY, "another program has written to %s",
				     ctl->options.image);
	}
	was_blank = for_each_image(ctl, has_content) == 0;
	if ((rc = for_each_image(ctl, apply_size)) != 0 ||
	    (rc = volume_open(ctl, READ_WRITE)) != 0) {
		return rc;
	}
	ctl->params.format = MLS_FORMAT_NEVER;
	return may_destroy && !was_blank ? for_each_image(ctl, wipe_signatures) : 0;
}

static bool
is_missing(const char *path)
{
	return access(path, F_OK) != 0 && errno == ENOENT;
}

/* Creates the images that are missing, and deletes those again if the format fails. */
static int
create_and_format(struct ctl *ctl, bool may_destroy)
{
	const char *created[MLS_MAX_MEMBERS], *path;
	size_t count = 0;
	int rc = 0;

	for (size_t i = 0; rc == 0 && (path = options_image(&ctl->options, i)) != NULL; i++) {
		if (is_missing(path)) {
			const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);

			if (fd < 0) {
				rc = fail_with_errno(ctl, "create", path);
			} else {
				created[count++] = path;
				close(fd);
			}
		}
	}
	rc = rc ?: format_image(ctl, may_destroy);
	for (size_t i = 0; i < count && rc != 0; i++) {
		unlink(created[i]);
	}
	for (size_t i = 0; i < count && rc == 0; i++) {
		rc = sync_parent_directory(ctl, created[i]);
	}
	return rc;
}

int
volume_make(struct ctl *ctl, uint64_t volume_bytes, bool may_destroy)
{
	const char *path;
	int rc;

	ctl->volume_bytes = volume_bytes;
	for (size_t i = 0; (path = options_image(&ctl->options, i)) != NULL; i++) {
		if (is_missing(path) && volume_bytes == 0 && ctl->options.number[OPT_SIZE] == 0) {
			return mls_error_set(
				&ctl->error, -EINVAL, "%s does not exist; give %s to create it",
				path, may_destroy ? "--size or --volume-size" : "--volume-size");
		}
	}
	rc = key_create(ctl, ctl->options.keys, NULL, ctl->keys->given, &ctl->keys->new_slot);
	ctl->params.first_slot = &ctl->keys->new_slot;
	return rc ?: create_and_format(ctl, may_destroy);
}

static int
add_recovery_key(struct ctl *ctl)
{
	static const struct mls_slot_info slot = {.kind = MLS_SLOT_RECOVERY};
	struct mls_key *key = &ctl->keys->other;
	int rc = random_bytes(ctl, key->bytes, MLS_KEY_SIZE);

	if (rc != 0) {
		return rc;
	}
	snprintf(key->name, sizeof(key->name), "%s",
		 strcmp(ctl->keys->given->name, "recovery") != 0 ? "recovery" : "recovery-2");
	mls_volume_add_slot(ctl->volume, key, &slot, &ctl->call);
	return volume_wait(ctl);
}

int
command_format(struct ctl *ctl)
{
	const uint64_t volume_bytes = ctl->options.number[OPT_VOLUME_SIZE];
	const bool recovery = ctl->options.new_key.form == KEY_RECOVERY;
	int rc;

	if (volume_bytes > 0 && ctl->options.number[OPT_SIZE] > 0) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "give --size or --volume-size, not both");
	}
	if ((rc = volume_make(ctl, volume_bytes, true)) != 0 ||
	    (recovery && (rc = add_recovery_key(ctl)) != 0)) {
		return rc;
	}
	report_volume(ctl);
	if (recovery) {
		key_report_recovery(ctl, &ctl->keys->other);
	}
	return 0;
}

int
command_grow(struct ctl *ctl)
{
	struct mls_info before, after;
	int rc;

	if ((rc = image_open(ctl, READ_WRITE)) != 0 ||
	    (rc = for_each_image(ctl, check_size)) != 0 ||
	    (rc = volume_open(ctl, READ_WRITE)) != 0 ||
	    (rc = for_each_image(ctl, apply_size)) != 0) {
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
