/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * file:PATH keeps the record as one line of text. A swap holds a lock on PATH.lock, writes PATH.new
 * and renames it. A missing or empty file holds nothing; a missing directory is an error, since it
 * may be storage that is not mounted. A file with other content is refused and never overwritten.
 * PATH is taken as it stands, with no escapes or options, so the timeout is always the default.
 */

#include "anchor/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file behind any symbolic links, so that all its names share one lock. */
struct place {
	char path[PATH_MAX];
	int directory;
};

static int
failed(const char *action, const char *path, struct mls_error *error)
{
	return mls_error_set(error, -EIO, "cannot %s %s: %s", action, path, strerror(errno));
}

static int
locate(const struct mls_anchor *anchor, struct place *place, struct mls_error *error)
{
	const char *given = ((const struct mls_anchor_backend *)anchor)->text;
	char copy[PATH_MAX];
	const char *parent;
	struct stat status;

	place->directory = -1;
	if (lstat(given, &status) != 0 || !S_ISLNK(status.st_mode)) {
		snprintf(place->path, sizeof(place->path), "%s", given);
	} else if (!realpath(given, place->path)) {
		return failed("follow the link", given, error);
	}
	memcpy(copy, place->path, sizeof(copy));
	parent = dirname(copy);
	place->directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return place->directory < 0 ? failed("open the directory", parent, error) : 0;
}

static int
load(const struct place *place, uint8_t *record, struct mls_error *error)
{
	char text[2 * MLS_ANCHOR_TEXT_LEN];
	ssize_t len;

	if (access(place->path, F_OK) != 0 && errno == ENOENT) {
		return -ENOENT;
	}
	len = mls_anchor_load_line(place->path, text, sizeof(text), error);
	if (len == 0) {
		return -ENOENT;
	}
	if (len < 0 && len != -EFBIG) {
		return (int)len;
	}
	return mls_anchor_decode(record, text, len < 0 ? 0 : len, error);
}

static int
store(const struct place *place, const uint8_t *record, struct mls_error *error)
{
	char text[MLS_ANCHOR_TEXT_LEN + 1], draft[PATH_MAX + 8];
	int fd, rc = 0;

	mls_anchor_encode(text, record);
	snprintf(draft, sizeof(draft), "%s.new", place->path);
	unlink(draft);
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd < 0) {
		return failed("create", draft, error);
	}
	if (dprintf(fd, "%s\n", text) < 0 || fsync(fd) != 0) {
		rc = failed("write", draft, error);
	} else if (rename(draft, place->path) != 0) {
		rc = failed("rename", draft, error);
	} else if (fsync(place->directory) != 0) {
		rc = failed("sync the directory of", place->path, error);
	}
	close(fd);
	return rc;
}

static int
file_read(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error)
{
	struct place place;
	int rc = locate(anchor, &place, error);

	if (rc != 0) {
		return rc;
	}
	rc = load(&place, record, error);
	/* The caller takes what it reads as durable, and the last swap may have died half way. */
	if (rc == 0 && fsync(place.directory) != 0 && errno != EROFS && errno != EINVAL) {
		rc = failed("sync the directory of", place.path, error);
	}
	close(place.directory);
	return rc;
}

static int
file_swap(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record,
	  struct mls_error *error)
{
	uint8_t held[MLS_ANCHOR_RECORD_SIZE] = {0};
	char lock_path[PATH_MAX + 8];
	struct place place;
	int lock, rc = locate(anchor, &place, error);

	if (rc != 0) {
		return rc;
	}
	snprintf(lock_path, sizeof(lock_path), "%s.lock", place.path);
	lock = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lock < 0 || flock(lock, LOCK_EX) != 0) {
		rc = failed("lock", lock_path, error);
	} else {
		rc = mls_anchor_compare(load(&place, held, error), held, expected, error);
	}
	if (rc == 0) {
		rc = store(&place, record, error);
	}
	if (lock >= 0) {
		close(lock);
	}
	close(place.directory);
	return rc;
}

static int
file_init(struct mls_anchor_backend *backend, struct mls_error *error)
{
	size_t len = strlen(backend->text);

	if (len == 0 || backend->text[len - 1] == '/') {
		return mls_error_set(error, -EINVAL,
				     "give the path of a file, as in file:/var/lib/mls/db.anchor");
	}
	backend->ops = (struct mls_anchor){.read = file_read, .swap = file_swap};
	return 0;
}

const struct mls_anchor_scheme mls_anchor_file = {"file:", sizeof(struct mls_anchor_backend),
						  file_init};
