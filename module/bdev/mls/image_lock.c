/* SPDX-License-Identifier: BSD-3-Clause */

#include "image_lock.h"

#include "spdk/json.h"
#include "spdk/string.h"

#include "mls/posix.h"

#define MAX_JSON_VALUES 64

/* Room for a path in which every byte is escaped. */
struct description {
	char text[6 * PATH_MAX + 512];
	size_t len;
};

static int
append(void *arg, const void *data, size_t len)
{
	struct description *description = arg;

	if (len > sizeof(description->text) - description->len) {
		return -ENOBUFS;
	}
	memcpy(description->text + description->len, data, len);
	description->len += len;
	return 0;
}

/* These modules tell the path only in their JSON: {"aio": {"filename": ...}}. */
static char *
find_path(struct spdk_bdev *bdev, const char *module)
{
	struct description description = {.len = 0};
	struct spdk_json_write_ctx *w = spdk_json_write_begin(append, &description, 0);
	struct spdk_json_val values[MAX_JSON_VALUES], *section, *path;
	ssize_t count;

	if (!w) {
		return NULL;
	}
	spdk_json_write_object_begin(w);
	spdk_bdev_dump_info_json(bdev, w);
	spdk_json_write_object_end(w);
	if (spdk_json_write_end(w) != 0) {
		return NULL;
	}
	count = spdk_json_parse(description.text, description.len, values, MAX_JSON_VALUES, NULL,
				SPDK_JSON_PARSE_FLAG_DECODE_IN_PLACE);
	if (count <= 0 || count > MAX_JSON_VALUES ||
	    spdk_json_find(values, module, NULL, &section, SPDK_JSON_VAL_OBJECT_BEGIN) != 0 ||
	    spdk_json_find_string(section, "filename", NULL, &path) != 0) {
		return NULL;
	}
	return spdk_json_strdup(path);
}

static int
open_locked(const char *path, bool read_only, int *fd, struct mls_error *error)
{
	int rc;

	*fd = open(path, (read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
	if (*fd < 0) {
		return -errno;
	}
	rc = mls_file_lock(*fd, path, read_only, error);
	if (rc != 0) {
		close(*fd);
		*fd = -1;
	}
	return rc;
}

int
vbdev_mls_lock_image(struct spdk_bdev *bdev, bool read_only, int *fd, struct mls_error *error)
{
	const char *module = spdk_bdev_get_module_name(bdev);
	char *path;
	int rc;

	*fd = -1;
	if (strcmp(module, "aio") != 0 && strcmp(module, "uring") != 0) {
		return 0;
	}
	path = find_path(bdev, module);
	rc = path ? open_locked(path, read_only, fd, error) : -ENOENT;
	free(path);
	if (rc == 0 || rc == -EBUSY) {
		return rc;
	}
	SPDK_WARNLOG("cannot lock the file of base '%s' (%s): nothing keeps mlsctl off it\n",
		     spdk_bdev_get_name(bdev), spdk_strerror(-rc));
	return 0;
}
