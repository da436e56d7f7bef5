/* SPDX-License-Identifier: BSD-3-Clause */

#include "crypto/aegis.h"

#include <stdlib.h>

#include "base/disk.h"
#include "base/secret.h"

#ifndef MLS_WITHOUT_AEGIS

#include <aegis.h>

_Static_assert(MLS_AEGIS_KEY_SIZE == aegis128x2_KEYBYTES, "the variant's key");
_Static_assert(MLS_AEGIS_NONCE_SIZE == aegis128x2_NPUBBYTES, "the variant's nonce");

/* Picking the code is not thread-safe, so it is done before there are threads. */
static __attribute__((constructor)) void
pick_code(void)
{
	aegis_init();
}

/* libaegis uses AES-NI only together with AVX. */
static bool
is_in_software(void)
{
	return !__builtin_cpu_supports("avx");
}

/* Its frame lies where that of libaegis just did. A reactor's stack is no secret memory. */
static __attribute__((noinline, no_sanitize_address)) void
wipe_stack(void)
{
	uint8_t frames[MLS_AEGIS_SOFTWARE_STACK_BYTES];
	const size_t depth = is_in_software() ? sizeof(frames) : MLS_AEGIS_STACK_BYTES;

	mls_wipe(frames + sizeof(frames) - depth, depth);
}

bool
mls_aegis_available(void)
{
	return true;
}

void
mls_aegis_seal(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
	       const void *in, size_t len, uint8_t *tag)
{
	int status =
		aegis128x2_encrypt_detached(out, tag, MLS_TAG_SIZE, in, len, binding->associated,
					    binding->associated_len, binding->nonce, key);

	wipe_stack();
	assert(status == 0);
}

bool
mls_aegis_open(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
	       const void *in, size_t len, const uint8_t *tag)
{
	int status;

	if (is_in_software() && in != out) {
		mls_copy_exposed(out, in, len);
		in = out;
	}
	status = aegis128x2_decrypt_detached(out, in, len, tag, MLS_TAG_SIZE, binding->associated,
					     binding->associated_len, binding->nonce, key);
	wipe_stack();
	/* libaegis zeroes it too, but its header does not say so. */
	if (status != 0) {
		mls_wipe(out, len);
	}
	return status == 0;
}

#else

bool
mls_aegis_available(void)
{
	return false;
}

void
mls_aegis_seal(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
	       const void *in, size_t len, uint8_t *tag)
{
	abort();
}

bool
mls_aegis_open(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
	       const void *in, size_t len, const uint8_t *tag)
{
	abort();
}

#endif
