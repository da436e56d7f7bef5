/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which ciphers a volume may use. Each data key names its own, and the volume's meta names that of
 * new keys. Both are reached only through the authenticated journal. None of these waits.
 */

#ifndef MLS_VOLUME_CIPHER_H
#define MLS_VOLUME_CIPHER_H

#include "volume/state/state.h"

/* For a cipher that was asked for. Returns 0, -EINVAL, or -ENOTSUP if this build lacks it. */
int mls_cipher_admit(uint64_t cipher, uint64_t format_version, struct mls_error *error);

/* For a recovered volume: -ENOTSUP if it needs a cipher that this build lacks, or -EINVAL. */
int mls_state_check_cipher(const struct mls_volume_state *state, struct mls_error *error);

#endif
