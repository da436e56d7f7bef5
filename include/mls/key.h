/* SPDX-License-Identifier: BSD-3-Clause */

/* Users' keys, and memory to keep them in. */

#ifndef MLS_KEY_H
#define MLS_KEY_H

#include "mls/types.h"

#define MLS_KEY_SLOTS 16u
/* A slot keeps its key's name, in clear, cut to this size with the final NUL. */
#define MLS_KEY_NAME_SIZE 64u
/* The longest key file that mls_key_parse takes. */
#define MLS_KEY_TEXT_MAX 4096u

struct mls_key {
	uint8_t bytes[MLS_KEY_SIZE];
	/* For messages, and to label a slot. It plays no part in opening one. */
	char name[MLS_KEY_NAME_SIZE];
};

/* Reads 32 raw bytes, or their hex or base64 text. Returns 0 or -EINVAL. */
MLS_API int mls_key_parse(struct mls_key *key, const char *name, const void *data, size_t len,
			  struct mls_error *error);

/* Zeroed memory that stays out of core dumps; NULL if there is none. From any thread. */
MLS_API void *mls_secret_alloc(size_t len);

/* Wipes and frees. `len` is as allocated; `secret` may be NULL. */
MLS_API void mls_secret_free(void *secret, size_t len);

#endif
