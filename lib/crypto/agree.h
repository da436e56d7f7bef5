/* SPDX-License-Identifier: BSD-3-Clause */

/* Key agreement, by OpenSSL's X25519. Keys and results have MLS_KEY_SIZE bytes. */

#ifndef MLS_CRYPTO_AGREE_H
#define MLS_CRYPTO_AGREE_H

#include "base/util.h"

/* Returns 0 or -ENOMEM. */
int mls_agree_public(uint8_t *public_key, const uint8_t *private_key);

/* Returns 0, -ENOMEM, or -EKEYREJECTED if `peer` has a small order and so fixes the result. */
int mls_agree(uint8_t *shared, const uint8_t *private_key, const uint8_t *peer);

#endif
