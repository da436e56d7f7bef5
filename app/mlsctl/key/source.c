/* SPDX-License-Identifier: BSD-3-Clause */

#include "source.h"

#include <ctype.h>
#include <fcntl.h>
#include <keyutils.h>
#include <limits.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../files.h"
#include "hub.h"
#include "program.h"

#define DEFAULT_TIMEOUT_S 60u
#define SEALED_MAX (64 * 1024u)

/* Each of these leaves the key's text in `ctl->keys->text`, and returns its length or an errno. */
typedef ssize_t fetch_fn(struct ctl *ctl, const char *subject);

static uint32_t
timeout_s(const struct ctl *ctl)
{
	return (uint32_t)ctl->options.number[OPT_KEY_TIMEOUT] ?: DEFAULT_TIMEOUT_S;
}

static ssize_t
fetch_file(struct ctl *ctl, const char *path)
{
	int fd = is_stdio_path(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY);
	ssize_t len = fd < 0 ? -1 : read_fully(fd, ctl->keys->text, sizeof(ctl->keys->text));

	if (len < 0) {
		len = fail_with_errno(ctl, "read the key file", path);
	}
	if (fd >= 0) {
		close(fd);
	}
	return len;
}

static int
check_credential(const char *name, struct mls_error *error)
{
	return strchr(name, '/') == NULL && strlen(name) <= NAME_MAX
		       ? 0
		       : mls_error_set(error, -EINVAL,
				       "a credential's name has no \"/\", and at most %d bytes",
				       NAME_MAX);
}

static ssize_t
fetch_credential(struct ctl *ctl, const char *name)
{
	const char *folder = getenv("CREDENTIALS_DIRECTORY");
	char path[PATH_MAX + NAME_MAX + 2];

	if (folder != NULL && folder[0] == '/') {
		snprintf(path, sizeof(path), "%s/%s", folder, name);
		if (access(path, F_OK) == 0 || errno != ENOENT) {
			return fetch_file(ctl, path);
		}
	}
	return mls_error_set(&ctl->error, -ENOKEY,
			     "systemd has not passed this credential; give the unit "
			     "LoadCredential= or LoadCredentialEncrypted=");
}

static ssize_t
fetch_keyring(struct ctl *ctl, const char *name)
{
	key_serial_t serial = request_key("user", name, NULL, 0);
	long len;

	/* A service's session keyring does not lead to the user's. */
	if (serial < 0 && errno == ENOKEY) {
		serial = (key_serial_t)keyctl_search(KEY_SPEC_USER_KEYRING, "user", name, 0);
	}
	len = serial < 0 ? -1 : keyctl_read(serial, ctl->keys->text, sizeof(ctl->keys->text));
	if (len < 0) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "%s; add it to the kernel's keyring with \"keyctl padd user\"",
				     strerror(errno));
	}
	return (ssize_t)mls_min((size_t)len, sizeof(ctl->keys->text));
}

static ssize_t
fetch_command(struct ctl *ctl, const char *program)
{
	return program_run(ctl, (const char *[]){program, NULL}, -1, timeout_s(ctl));
}

static ssize_t
fetch_from_hub(struct ctl *ctl, const char *uri)
{
	return hub_fetch(ctl, uri, timeout_s(ctl));
}

/* Copies a JWE to `copy` without the BOM and the line ends, on which Clevis fails. */
static int
copy_sealed_key(struct ctl *ctl, const char *path, int fd, int copy)
{
	char text[SEALED_MAX + 1];
	struct stat status;
	ssize_t len = fstat(fd, &status) == 0 ? read_fully(fd, text, sizeof(text)) : -1;
	size_t kept = 0;

	if (len < 0) {
		return fail_with_errno(ctl, "read", path);
	}
	if (status.st_mode & S_IWOTH) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "any user can write to it, and so swap in a key and a volume "
				     "of their own; run \"chmod o-w\" on it");
	}
	for (ssize_t i = 0; i < len; i++) {
		if (isgraph((unsigned char)text[i])) {
			text[kept++] = text[i];
		}
	}
	if (len > SEALED_MAX || memchr(text, '.', kept) == NULL) {
		return mls_error_set(
			&ctl->error, -ENOKEY,
			"it must be the output of \"clevis encrypt\", of at most 64 KiB");
	}
	return pwrite(copy, text, kept, 0) == (ssize_t)kept ? 0
							    : fail_with_errno(ctl, "copy", path);
}

static ssize_t
fetch_clevis(struct ctl *ctl, const char *path)
{
	int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	int copy = fd < 0 ? -1 : memfd_create("jwe", MFD_CLOEXEC);
	ssize_t len = copy < 0 ? fail_with_errno(ctl, "read", path)
			       : copy_sealed_key(ctl, path, fd, copy);

	if (len == 0) {
		len = program_run(ctl, (const char *[]){"clevis", "decrypt", NULL}, copy,
				  timeout_s(ctl));
	}
	if (copy >= 0) {
		close(copy);
	}
	if (fd >= 0) {
		close(fd);
	}
	return len;
}

static const struct scheme {
	const char *prefix;
	fetch_fn *fetch;
	int (*check)(const char *subject, struct mls_error *error);
	bool takes_path;
} SCHEMES[] = {
	{"credential:", fetch_credential, .check = check_credential},
	{"clevis:", fetch_clevis, .takes_path = true},
	{"cdh:", fetch_from_hub, .check = hub_check},
	{"keyring:", .fetch = fetch_keyring},
	{"command:", fetch_command, .takes_path = true},
};

static const struct scheme *
scheme_of(const char *source, const char **subject)
{
	for (size_t i = 0; i < MLS_COUNT_OF(SCHEMES); i++) {
		size_t len = strlen(SCHEMES[i].prefix);

		if (strncasecmp(source, SCHEMES[i].prefix, len) == 0 && source[len] != '\0') {
			*subject = source + len;
			return &SCHEMES[i];
		}
	}
	return NULL;
}

/* The text is not repeated in the message: it may be a key that was given by mistake. */
int
source_check(const char *source, struct mls_error *error)
{
	const char *subject;
	const struct scheme *scheme = scheme_of(source, &subject);

	if (scheme != NULL) {
		return scheme->check != NULL ? scheme->check(subject, error) : 0;
	}
	return strcmp(source, SOURCE_ASK_PASSWORD) == 0
		       ? 0
		       : mls_error_set(error, -EINVAL,
				       "a key source is credential:NAME, clevis:FILE, cdh:URI, "
				       "keyring:NAME, command:PROGRAM or " SOURCE_ASK_PASSWORD);
}

const char *
source_path(const struct key_spec *spec)
{
	const char *subject = spec->text;
	const struct scheme *scheme;

	if (spec->form != KEY_SOURCE) {
		return subject;
	}
	scheme = scheme_of(spec->text, &subject);
	return scheme != NULL && scheme->takes_path ? subject : NULL;
}

static int
parse(struct ctl *ctl, const char *name, ssize_t len, struct mls_key *key)
{
	char *extension;

	if (len < 0 || mls_key_parse(key, name, ctl->keys->text, (size_t)len, &ctl->error) != 0) {
		return -ENOKEY;
	}
	extension = strrchr(key->name + 1, '.');
	if (extension != NULL) {
		memset(extension, 0, strlen(extension));
	}
	return 0;
}

int
source_read(struct ctl *ctl, const char *source, struct mls_key *key)
{
	const char *subject = NULL;
	const struct scheme *scheme = scheme_of(source, &subject);

	assert(scheme != NULL);
	if (parse(ctl, basename(subject), scheme->fetch(ctl, subject), key) != 0) {
		return mls_error_set(&ctl->error, -ENOKEY, "no key from %s: %s", source,
				     ctl->error.message);
	}
	return 0;
}

int
source_read_file(struct ctl *ctl, const char *path, struct mls_key *key)
{
	int rc = is_stdio_path(path) ? claim_stdin(ctl) : 0;

	return rc != 0 ? rc
		       : parse(ctl, is_stdio_path(path) ? "stdin" : basename(path),
			       fetch_file(ctl, path), key);
}
