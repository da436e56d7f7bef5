/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a libFuzzer target provides, and what it can use.
 *
 * Authentication is wrapped out at link time, so that the input reaches the code behind it: the
 * cipher copies, a tag is good if its first byte is 0, and every digest is zeroes. Small secrets
 * come from the heap, where ASan sees their bounds.
 */

#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#include "l1_logstore/store.h"
#include "support/volume.h"

struct fuzz_target {
	/* Makes a sound input. The run starts from it, and ends at once if it is refused. */
	void (*sample)(struct mls_encoder *input);
	/* Returns 0 if the input was accepted. */
	int (*run)(const uint8_t *data, size_t size);
	/* Both are called in a fiber, with `g_fuzz` blank. */
	bool in_fiber;
};

extern const struct fuzz_target fuzz_target;

struct fuzz_base {
	struct sim_executor executor;
	struct sim_device device;
	struct mls_disk disk;
	/* Over 1024 chunks of two blocks, from block 512. */
	struct mls_store store;
};

extern struct fuzz_base g_fuzz;

#define FUZZ_REQUIRE(condition) SIM_REQUIRE(condition, "%s:%d: %s", __FILE__, __LINE__, #condition)

/* The input as a string, for the caller to free. */
char *fuzz_string(const uint8_t *data, size_t size);

/* Adds a log to the store, which has the only reference. */
struct mls_log *fuzz_add_log(uint32_t bucket, const void *data, size_t size, const void *meta,
			     uint32_t meta_len);

/* Adds a log's contents to `input`. */
void fuzz_copy_log(struct mls_encoder *input, const struct mls_log *log);

#endif
