/* SPDX-License-Identifier: BSD-3-Clause */

/* The kinds of key slot, and the costs that a passphrase may have. */

#include "volume/format/header.h"

const char *
mls_slot_kind_name(uint32_t kind)
{
	static const char *const names[] = {"key", "passphrase", "recovery"};

	return kind < MLS_COUNT_OF(names) ? names[kind] : NULL;
}

int
mls_slot_info_check(const struct mls_slot_info *slot, struct mls_error *error)
{
	if (mls_slot_kind_name(slot->kind) == NULL) {
		return mls_error_set(error, -EINVAL,
				     "a slot's kind must be key, passphrase or recovery");
	}
	if (slot->kind != MLS_SLOT_PASSPHRASE) {
		return slot->passes == 0 && slot->memory_mib == 0 &&
				       mls_is_zero(slot->salt, MLS_KDF_SALT_SIZE)
			       ? 0
			       : mls_error_set(error, -EINVAL,
					       "only a passphrase slot has costs and a salt");
	}
	if (slot->memory_mib < MLS_KDF_MIN_MEMORY_MIB ||
	    slot->memory_mib > MLS_KDF_MAX_MEMORY_MIB || slot->passes < 1 ||
	    slot->passes > MLS_KDF_MAX_PASSES ||
	    slot->memory_mib * slot->passes > MLS_KDF_MAX_WORK_MIB) {
		return mls_error_set(
			error, -EINVAL,
			"Argon2id may use %u to %u MiB in 1 to %u passes, and at most %u "
			"MiB over all passes; not %" PRIu32 " MiB in %" PRIu32,
			MLS_KDF_MIN_MEMORY_MIB, MLS_KDF_MAX_MEMORY_MIB, MLS_KDF_MAX_PASSES,
			MLS_KDF_MAX_WORK_MIB, slot->memory_mib, slot->passes);
	}
	return 0;
}

int
mls_slot_admit(const struct mls_slot_info *slot, uint64_t version, struct mls_error *error)
{
	int rc = mls_slot_info_check(slot, error);

	if (rc == 0 && slot->kind != MLS_SLOT_KEY && version == 1) {
		return mls_error_set(error, -EINVAL,
				     "format version 1 has no %s slots; leave format_version out",
				     mls_slot_kind_name(slot->kind));
	}
	return rc;
}
