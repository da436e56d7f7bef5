/* SPDX-License-Identifier: BSD-3-Clause */

/* Sizes and small types that the other public headers share. */

#ifndef MLS_TYPES_H
#define MLS_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MLS_API __attribute__((visibility("default")))

#define MLS_BLOCK_SIZE 4096u
#define MLS_KEY_SIZE 32u
#define MLS_UUID_SIZE 16u
#define MLS_MIN_BASE_BYTES (UINT64_C(64) << 20)
#define MLS_MAX_BASE_BYTES (UINT64_C(1) << 50)

/* Why a call failed, in the user's terms, with the way out. Never holds key material. */
struct mls_error {
	char message[512];
};

/* Sets the message, unless `error` is NULL, and returns `status`. */
MLS_API int mls_error_set(struct mls_error *error, int status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Ends an asynchronous call. `status` is 0 or a negative errno. */
typedef void (*mls_done_fn)(void *arg, int status);

/* A range of bytes. */
struct mls_range {
	uint64_t offset;
	uint64_t length;
};

#endif
