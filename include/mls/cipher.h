/* SPDX-License-Identifier: BSD-3-Clause */

/* The ciphers for a volume's data. Its metadata is always under AES-256-GCM. */

#ifndef MLS_CIPHER_H
#define MLS_CIPHER_H

#include "mls/types.h"

enum mls_data_cipher {
	/* The one that the volume has; for a new volume, AES-256-GCM. */
	MLS_CIPHER_UNSPECIFIED,
	MLS_CIPHER_AES256_GCM,
	/* AEGIS-128X2. It needs format version 2, and a build with libaegis. */
	MLS_CIPHER_AEGIS,
};

/* "aes256-gcm" or "aegis"; NULL for any other value. */
MLS_API const char *mls_cipher_name(uint64_t cipher);

#endif
