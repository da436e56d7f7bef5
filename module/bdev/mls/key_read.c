/* SPDX-License-Identifier: BSD-3-Clause */

#include "key_read.h"

#include <stdatomic.h>

#include "spdk/keyring_module.h"
#include "spdk/string.h"

#include "executor.h"
#include "json_fields.h"

/* One byte more than the longest key file shows that a file is too long. */
#define TEXT_SIZE (MLS_KEY_TEXT_MAX + 1)

struct vbdev_mls_key_read {
	/* The caller, and the thread while it reads. The last one frees this. */
	atomic_uint users;
	char *name;
	/* NULL if the key is not in a file. */
	char *path;
	/* Secret memory. */
	char *text;
	/* The length of `text`, or a negative errno. */
	ssize_t len;
	/* Why the file was refused, if no errno says it. */
	const char *cause;
};

void
vbdev_mls_key_read_free(struct vbdev_mls_key_read *read)
{
	if (read && atomic_fetch_sub(&read->users, 1) == 1) {
		mls_secret_free(read->text, TEXT_SIZE);
		free(read->name);
		free(read->path);
		free(read);
	}
}

/* What SPDK's file keyring demands. Returns NULL if the file meets it. */
static const char *
objection_to(const struct stat *status)
{
	if (!S_ISREG(status->st_mode)) {
		return "it is not a regular file";
	}
	if (status->st_mode & (S_IRWXG | S_IRWXO)) {
		return "other users have access to it: give it mode 0600";
	}
	return status->st_uid == getuid() ? NULL
					  : "it must belong to the user that the target runs as";
}

static ssize_t
read_file(struct vbdev_mls_key_read *key)
{
	struct stat status;
	ssize_t len = 0, part = 1;
	int fd;

	/* Before the open, which waits on a FIFO; and again after it, for a swap in between. */
	if (stat(key->path, &status) == 0 && (key->cause = objection_to(&status))) {
		return -EPERM;
	}
	fd = open(key->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0) {
		return -errno;
	}
	if (fstat(fd, &status) != 0 || (key->cause = objection_to(&status))) {
		len = -EPERM;
	}
	while (len >= 0 && part > 0 && len < TEXT_SIZE) {
		part = read(fd, key->text + len, TEXT_SIZE - len);
		len = part < 0 ? -errno : len + part;
	}
	close(fd);
	return len;
}

static void *
run_thread(void *arg)
{
	struct vbdev_mls_key_read *read = arg;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	pthread_setname_np(pthread_self(), "mls_key");
	read->len = read_file(read);
	vbdev_mls_key_read_free(read);
	return NULL;
}

static void
write_info(void *source, struct spdk_json_write_ctx *w)
{
	spdk_key_get_module(source)->dump_info(source, w);
}

static int
keep_path(void *arg, const char *path)
{
	struct vbdev_mls_key_read *read = arg;

	read->path = strdup(path);
	return 1;
}

/* Not through SPDK, which frees the path if the key is removed meanwhile. */
static int
start_thread(struct vbdev_mls_key_read *read, struct spdk_key *source)
{
	pthread_t thread;
	int rc;

	vbdev_mls_json_each(write_info, source, "path", keep_path, read);
	if (!read->path) {
		return -ENOMEM;
	}
	atomic_store(&read->users, 2);
	rc = vbdev_mls_spawn_unpinned(&thread, run_thread, read);
	if (rc == 0) {
		pthread_detach(thread);
	} else {
		atomic_store(&read->users, 1);
	}
	return rc;
}

struct vbdev_mls_key_read *
vbdev_mls_key_read_start(struct spdk_key *source)
{
	struct vbdev_mls_key_read *read = calloc(1, sizeof(*read));

	if (!read) {
		return NULL;
	}
	atomic_init(&read->users, 1);
	read->name = strdup(spdk_key_get_name(source));
	read->text = mls_secret_alloc(TEXT_SIZE);
	if (read->name && read->text) {
		if (strcmp(spdk_key_get_module(source)->name, "keyring_file") != 0) {
			read->len = spdk_key_get_key(source, read->text, MLS_KEY_TEXT_MAX);
			return read;
		}
		if (start_thread(read, source) == 0) {
			return read;
		}
	}
	vbdev_mls_key_read_free(read);
	return NULL;
}

bool
vbdev_mls_key_read_ended(const struct vbdev_mls_key_read *read)
{
	return atomic_load(&read->users) == 1;
}

const char *
vbdev_mls_key_read_name(const struct vbdev_mls_key_read *read)
{
	return read->name;
}

int
vbdev_mls_key_read_result(const struct vbdev_mls_key_read *read, struct mls_key *key,
			  struct mls_error *error)
{
	if (!vbdev_mls_key_read_ended(read)) {
		return mls_error_set(
			error, -ETIMEDOUT,
			"cannot read key '%s' from %s: its file system does not answer", read->name,
			read->path);
	}
	if (read->len == -ENOBUFS || read->len == TEXT_SIZE) {
		return mls_error_set(
			error, -EINVAL,
			"key '%s' is over %u bytes long, but a key is %u bytes, raw or as "
			"hex or base64 text: make one with 'openssl rand -hex %u'",
			read->name, MLS_KEY_TEXT_MAX, MLS_KEY_SIZE, MLS_KEY_SIZE);
	}
	if (read->len < 0) {
		return mls_error_set(error, -ENOKEY, "cannot read key '%s' from %s: %s", read->name,
				     read->path ? read->path : "the keyring",
				     read->cause ? read->cause : spdk_strerror((int)-read->len));
	}
	return mls_key_parse(key, read->name, read->text, read->len, error);
}
