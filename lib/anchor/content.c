/* SPDX-License-Identifier: BSD-3-Clause */

/* Records as text, and the small files that hold them and the anchors' secrets. */

#include "anchor/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LABEL_LEN (sizeof(MLS_ANCHOR_LABEL) - 1)

void
mls_anchor_encode(char *text, const uint8_t *record)
{
	text = stpcpy(text, MLS_ANCHOR_LABEL);
	for (size_t i = 0; i < MLS_ANCHOR_RECORD_SIZE; i++) {
		snprintf(text + 2 * i, 3, "%02x", record[i]);
	}
}

int
mls_anchor_decode(uint8_t *record, const char *text, size_t len, struct mls_error *error)
{
	bool good =
		len == MLS_ANCHOR_TEXT_LEN && strncasecmp(text, MLS_ANCHOR_LABEL, LABEL_LEN) == 0;

	for (size_t i = 0; good && i < MLS_ANCHOR_RECORD_SIZE; i++) {
		int high = OPENSSL_hexchar2int(text[LABEL_LEN + 2 * i]);
		int low = OPENSSL_hexchar2int(text[LABEL_LEN + 2 * i + 1]);

		good = high >= 0 && low >= 0;
		record[i] = (uint8_t)(high * 16 + low);
	}
	return good ? 0
		    : mls_error_set(
			      error, -EBADMSG,
			      "it holds something that is no anchor record, and is left as it "
			      "is; name another place");
}

int
mls_anchor_compare(int read_status, const uint8_t *held, const uint8_t *expected,
		   struct mls_error *error)
{
	if (read_status == -ENOENT) {
		return expected ? mls_error_set(error, -ESTALE, "it has been emptied") : 0;
	}
	if (read_status == 0 &&
	    (!expected || memcmp(held, expected, MLS_ANCHOR_RECORD_SIZE) != 0)) {
		return mls_error_set(error, -ESTALE, "it holds another record than expected");
	}
	return read_status;
}

ssize_t
mls_anchor_load(const char *path, char *buf, size_t size, struct mls_error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	const char *cause = NULL;
	struct stat status;
	size_t len = 0;

	if (fd < 0) {
		return mls_error_set(error, -EIO, "cannot open %s: %s", path, strerror(errno));
	}
	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
		cause = "it is not a regular file";
	}
	for (ssize_t got = 1; !cause && got > 0 && len<size; len += got> 0 ? got : 0) {
		got = read(fd, buf + len, size - len);
		cause = got < 0 ? strerror(errno) : NULL;
	}
	close(fd);
	if (cause) {
		return mls_error_set(error, -EIO, "cannot read %s: %s", path, cause);
	}
	if (len == size) {
		return mls_error_set(error, -EFBIG, "%s is longer than %zu bytes", path, size - 1);
	}
	buf[len] = '\0';
	return (ssize_t)len;
}

ssize_t
mls_anchor_load_line(const char *path, char *buf, size_t size, struct mls_error *error)
{
	ssize_t len = mls_anchor_load(path, buf, size, error);

	if (len >= 3 && memcmp(buf, "\xef\xbb\xbf", 3) == 0) {
		len -= 3;
		memmove(buf, buf + 3, len + 1);
	}
	while (len > 0 && (buf[len - 1] == '\n' || buf[len - 1] == '\r')) {
		buf[--len] = '\0';
	}
	return len;
}
