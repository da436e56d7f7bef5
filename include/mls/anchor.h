/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An anchor is a small register outside the adversary's reach. The engine keeps the name of the
 * latest commit there, and so can refuse an older or forked copy of the volume.
 */

#ifndef MLS_ANCHOR_H
#define MLS_ANCHOR_H

#include "mls/types.h"

/* The record is opaque to the anchor, holds no secret and is never all zeroes. */
#define MLS_ANCHOR_RECORD_SIZE 64u

/*
 * The calls block, come one at a time from mls_executor.offload, and must give up after a bounded
 * wait. A failure sets `error`.
 */
struct mls_anchor {
	/* Returns 0, -ENOENT if the anchor holds nothing, or another negative errno. */
	int (*read)(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error);
	/*
	 * Stores `record` atomically and durably if the anchor holds `expected`, or nothing when
	 * that is NULL. Returns 0, or -ESTALE if it holds something else. After any other error the
	 * swap may have happened, or may yet. `error` starts empty; what a successful swap leaves
	 * in it is logged as a warning.
	 */
	int (*swap)(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record,
		    struct mls_error *error);
	void (*destroy)(struct mls_anchor *anchor);
};

/*
 * Makes the built-in anchor that `spec` names: "file:...", "tpm2:..." or "etcd:...". It only
 * parses, so it does not block; the anchor is first reached by `read`.
 */
MLS_API int mls_anchor_create(const char *spec, struct mls_anchor **anchor,
			      struct mls_error *error);

#endif
