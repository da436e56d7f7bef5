/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A receipt is "mls1-" and the base64url of a mark (44) and the start of its BLAKE3 digest (4),
 * which catches a slip of the hand. It holds no secret, and needs no authentication: its holder
 * trusts it.
 */

#ifndef MLS_VOLUME_RECEIPT_H
#define MLS_VOLUME_RECEIPT_H

#include "volume/state/state.h"

/* The last durable commit; and any commit as text. */
struct mls_mark mls_last_mark(const struct mls_volume_state *state);
void mls_receipt_format(const struct mls_mark *mark, char *receipt);

/* Returns 0 or -EINVAL. From any thread. */
int mls_receipt_parse(const char *text, struct mls_mark *mark, struct mls_error *error);

/* These wait. They return 0 if the volume descends from the commit; else -ESTALE, or an errno. */
int mls_require_descent(struct mls_volume_state *state, const struct mls_mark *mark,
			bool from_anchor, struct mls_error *error);
int mls_receipt_verify(struct mls_volume_state *state, const char *text, struct mls_error *error);

#endif
