/* SPDX-License-Identifier: BSD-3-Clause */

#include "record.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../files.h"

struct path
path_printf(const char *format, ...)
{
	struct path path;
	va_list args;

	va_start(args, format);
	vsnprintf(path.text, sizeof(path.text), format, args);
	va_end(args);
	return path;
}

int
name_check(const char *name, struct mls_error *error)
{
	size_t len = 0;

	while (isalnum((unsigned char)name[len]) ||
	       (len > 0 && name[len] != '\0' && strchr("_.-", name[len]) != NULL)) {
		len++;
	}
	if (len > 0 && len <= NAME_MAX_LENGTH && name[len] == '\0') {
		return 0;
	}
	return mls_error_set(error, -EINVAL,
			     "\"%.80s\" is no name for a volume: use up to %d letters, digits and "
			     "_ . -, and start with a letter or a digit",
			     name, NAME_MAX_LENGTH);
}

const char *
name_of(const char *text)
{
	static const char prefix[] = LINK_FOLDER "/";

	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

const char *
record_root(void)
{
	return getenv("MLS_RUN_DIR") ?: "/run/mls";
}

struct path
record_path(const char *name, const char *file)
{
	return path_printf("%s/%s/%s", record_root(), name, file);
}

bool
record_exists(const char *name)
{
	return name_check(name, NULL) == 0 && access(record_path(name, "state").text, F_OK) == 0;
}

int
record_read(struct ctl *ctl, const char *name, struct record *record)
{
	const struct path path = record_path(name, "state");
	const char *image, *driver;
	int ephemeral = 0, fd, rc = name_check(name, &ctl->error);
	json_t *state;

	if (rc != 0) {
		return rc;
	}
	fd = open(path.text, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		return errno == ENOENT ? mls_error_set(&ctl->error, -ENODATA,
						       "no volume is open under the name %s", name)
				       : fail_with_errno(ctl, "read", path.text);
	}
	state = json_loadfd(fd, 0, NULL);
	close(fd);
	if (json_unpack(state, "{ss ss si si s?b}", "image", &image, "driver", &driver, "index",
			&record->index, "pid", &record->pid, "ephemeral", &ephemeral) == 0) {
		snprintf(record->name, sizeof(record->name), "%s", name);
		snprintf(record->driver, sizeof(record->driver), "%s", driver);
		record->image = path_printf("%s", image);
		record->ephemeral = ephemeral;
	} else {
		rc = mls_error_set(&ctl->error, -EIO, "%s is damaged", path.text);
	}
	json_decref(state);
	return rc;
}

int
record_write(struct ctl *ctl, const struct record *record)
{
	const struct path draft = record_path(record->name, "draft");
	json_t *state = json_pack("{ss ss si si sb}", "image", record->image.text, "driver",
				  record->driver, "index", record->index, "pid", record->pid,
				  "ephemeral", record->ephemeral);
	bool written = json_dump_file(state, draft.text, 0) == 0 &&
		       rename(draft.text, record_path(record->name, "state").text) == 0;
	int rc = written ? 0 : fail_with_errno(ctl, "write", draft.text);

	json_decref(state);
	return rc;
}

void
record_remove(const struct record *record)
{
	unlink(record_path(record->name, "state").text);
	rmdir(record_path(record->name, path_printf("dpdk/spdk_pid%d", record->pid).text).text);
}

int
record_for_each(struct ctl *ctl, int (*visit)(struct ctl *ctl, const char *name))
{
	struct dirent **entries;
	int count = scandir(record_root(), &entries, NULL, alphasort), rc = 0;

	if (count < 0) {
		return errno == ENOENT ? 0 : fail_with_errno(ctl, "read", record_root());
	}
	for (int i = 0; i < count; i++) {
		if (rc == 0 && record_exists(entries[i]->d_name)) {
			rc = visit(ctl, entries[i]->d_name);
		}
		free(entries[i]);
	}
	free(entries);
	return rc;
}

int
record_lock(struct ctl *ctl, const char *name, const char *file)
{
	const struct path path = record_path(name, file);
	int fd, rc;

	mkdir(record_root(), 0700);
	mkdir(record_path(name, "").text, 0700);
	fd = open(path.text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd >= 0 && flock(fd, LOCK_EX) == 0) {
		return fd;
	}
	rc = fail_with_errno(ctl, "lock", path.text);
	if (fd >= 0) {
		close(fd);
	}
	return rc;
}

bool
record_is_alive(const struct record *record)
{
	int fd = open(record_path(record->name, "alive").text, O_RDONLY | O_CLOEXEC);
	bool alive = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0;

	if (fd >= 0) {
		close(fd);
	}
	return alive;
}
