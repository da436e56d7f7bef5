/* SPDX-License-Identifier: BSD-3-Clause */

/* What the built-in anchors share. */

#ifndef MLS_ANCHOR_BACKEND_H
#define MLS_ANCHOR_BACKEND_H

#include "mls/anchor.h"

#include <sys/types.h>

#define MLS_ANCHOR_SPEC_MAX 4096u

/*
 * A built-in anchor before its waits are bounded. Its calls may hang, and their messages need not
 * say which anchor failed. It is one allocation, freed by the owner after `ops.destroy`, if any.
 */
struct mls_anchor_backend {
	struct mls_anchor ops;
	uint32_t timeout_ms;
	/* The spec after its scheme, cut up by parsing. The backend's strings point into it. */
	char text[MLS_ANCHOR_SPEC_MAX];
};

struct mls_anchor_scheme {
	const char *prefix;
	/* Of the structure that begins with mls_anchor_backend. */
	size_t size;
	/* Parses `text` and sets `ops`. It acquires nothing. Returns 0 or -EINVAL. */
	int (*init)(struct mls_anchor_backend *backend, struct mls_error *error);
};

extern const struct mls_anchor_scheme mls_anchor_file, mls_anchor_tpm2, mls_anchor_etcd;

/* Wraps the backend, and owns it unless memory is short. `name` is for messages. */
struct mls_anchor *mls_anchor_bound(struct mls_anchor_backend *backend, const char *name);

/* Monotonic. */
uint64_t mls_anchor_now_ms(void);

struct mls_anchor_option {
	const char *name;
	const char **value;
};

/*
 * Parses "SUBJECT?name=value&...", leaving the subject in `text`. `options` ends with a NULL name,
 * and each value starts as NULL. timeout_ms is taken for every backend.
 */
int mls_anchor_parse(struct mls_anchor_backend *backend, const struct mls_anchor_option *options,
		     struct mls_error *error);

/* Sets `*flag` from an option's value, unless that is NULL. Returns 0 or -EINVAL. */
int mls_anchor_parse_flag(const char *name, const char *value, bool *flag, struct mls_error *error);

/* A record as text: this label, then the bytes in hex. */
#define MLS_ANCHOR_LABEL "bdev_mls anchor "
#define MLS_ANCHOR_TEXT_LEN (sizeof(MLS_ANCHOR_LABEL) - 1 + 2 * (size_t)MLS_ANCHOR_RECORD_SIZE)

/* Writes MLS_ANCHOR_TEXT_LEN characters and a NUL. */
void mls_anchor_encode(char *text, const uint8_t *record);

/* Returns 0, or -EBADMSG if the text is no record. */
int mls_anchor_decode(uint8_t *record, const char *text, size_t len, struct mls_error *error);

/* Judges a swap by the status and the record of a read: 0, -ESTALE or the read's failure. */
int mls_anchor_compare(int read_status, const uint8_t *held, const uint8_t *expected,
		       struct mls_error *error);

/*
 * Reads a whole regular file of less than `size` bytes, and adds a NUL. Returns its length, or a
 * negative errno that is never -ENOENT or -ESTALE: those speak of an anchor's content.
 */
ssize_t mls_anchor_load(const char *path, char *buf, size_t size, struct mls_error *error);

/* The same, less a byte order mark and final line ends. */
ssize_t mls_anchor_load_line(const char *path, char *buf, size_t size, struct mls_error *error);

#endif
