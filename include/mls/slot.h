/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Kinds of key slot. The engine opens every kind with a struct mls_key, and never sees a
 * passphrase: the caller turns that into the key, with Argon2id and what the slot records.
 */

#ifndef MLS_SLOT_H
#define MLS_SLOT_H

#include "mls/admin.h"

#define MLS_KDF_SALT_SIZE 16u
#define MLS_KDF_MIN_MEMORY_MIB 8u
#define MLS_KDF_MAX_MEMORY_MIB 4096u
#define MLS_KDF_MAX_PASSES 64u
/* The most that memory times passes may be. */
#define MLS_KDF_MAX_WORK_MIB 16384u

/* The room for the name of a passphrase or recovery slot, with the final NUL. */
#define MLS_SHORT_NAME_SIZE 32u

/* All but the first need format version 2, and a rekey keeps them without their keys. */
enum mls_slot_kind {
	MLS_SLOT_KEY,
	MLS_SLOT_PASSPHRASE,
	MLS_SLOT_RECOVERY,
};

/* All zeroes for a free slot. Only a passphrase slot has costs and a salt. */
struct mls_slot_info {
	uint32_t kind;
	/* Argon2id, version 0x13, with one lane. */
	uint32_t passes;
	uint32_t memory_mib;
	uint8_t salt[MLS_KDF_SALT_SIZE];
};

/* "key", "passphrase" or "recovery"; NULL for anything else. */
MLS_API const char *mls_slot_kind_name(uint32_t kind);

/* Checks the kind and the limits above. Returns 0 or -EINVAL. */
MLS_API int mls_slot_info_check(const struct mls_slot_info *slot, struct mls_error *error);

/*
 * Fills MLS_KEY_SLOTS elements from one copy of the header, and returns as mls_header_inspect.
 * Nothing is authenticated, but a header with costs beyond the limits counts as damaged.
 */
MLS_API int mls_header_inspect_slots(const void *block, struct mls_slot_info *slots,
				     struct mls_error *error);

/*
 * The number of the slot that `key` opens in one copy of the header. Otherwise -EKEYREJECTED,
 * -ENOMEM or a result of mls_header_inspect. Proves nothing about the rest of the volume.
 */
MLS_API int mls_header_find_slot(const void *block, const struct mls_key *key);

/* The same two for an open volume, on its writer thread. */
MLS_API void mls_volume_get_slots(const struct mls_volume *volume, struct mls_slot_info *slots);
MLS_API int mls_volume_find_slot(const struct mls_volume *volume, const struct mls_key *key);

/* As mls_volume_add_key. -EINVAL for bad costs, or a kind that the format version lacks. */
MLS_API void mls_volume_add_slot(struct mls_volume *volume, const struct mls_key *key,
				 const struct mls_slot_info *slot, struct mls_call *call);

#endif
