/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/cipher.h"

#include "crypto/aegis.h"

#define WITHOUT_AEGIS "this build has no AEGIS; use one that was made without MLS_AEGIS=no"

const char *
mls_cipher_name(uint64_t cipher)
{
	static const char *const names[] = {
		[MLS_CIPHER_AES256_GCM] = "aes256-gcm", [MLS_CIPHER_AEGIS] = "aegis"};

	return cipher < MLS_COUNT_OF(names) ? names[cipher] : NULL;
}

int
mls_cipher_admit(uint64_t cipher, uint64_t format_version, struct mls_error *error)
{
	if (cipher != MLS_CIPHER_UNSPECIFIED && !mls_cipher_name(cipher)) {
		return mls_error_set(error, -EINVAL, "cipher must be aes256-gcm or aegis");
	}
	if (cipher == MLS_CIPHER_AEGIS && format_version == 1) {
		return mls_error_set(
			error, -EINVAL,
			"the cipher aegis needs format version 2; leave format_version out");
	}
	if (cipher == MLS_CIPHER_AEGIS && !mls_aegis_available()) {
		return mls_error_set(error, -ENOTSUP, "cipher is aegis, but " WITHOUT_AEGIS);
	}
	return 0;
}

int
mls_state_check_cipher(const struct mls_volume_state *state, struct mls_error *error)
{
	const uint64_t asked = state->params->cipher;

	if (!mls_aegis_available() && (state->meta.cipher == MLS_CIPHER_AEGIS ||
				       mls_blocks_has_keys_for(state->blocks, MLS_CIPHER_AEGIS))) {
		return mls_error_set(error, -ENOTSUP,
				     "the volume uses the cipher aegis, but " WITHOUT_AEGIS);
	}
	if (asked != MLS_CIPHER_UNSPECIFIED && asked != state->meta.cipher) {
		return mls_error_set(
			error, -EINVAL,
			"cipher is set at format or by a rekey, and this volume has %s; "
			"give that, or leave it out",
			mls_cipher_name(state->meta.cipher));
	}
	return 0;
}
