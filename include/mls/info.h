/* SPDX-License-Identifier: BSD-3-Clause */

/* What a volume's header says in clear. */

#ifndef MLS_INFO_H
#define MLS_INFO_H

#include "mls/key.h"

/* The blocks of the base that hold the two copies of the header. */
#define MLS_HEADER_A_BLOCK 0u
#define MLS_HEADER_B_BLOCK 256u
/* A third copy, during a change of the header and while A or B refuses writes. Otherwise zeroes. */
#define MLS_HEADER_SPARE_BLOCK 128u

struct mls_info {
	uint32_t format_version;
	uint8_t uuid[MLS_UUID_SIZE];
	/* Rises with each change of keys or size. */
	uint64_t generation;
	uint32_t block_size;
	uint32_t spare_percent;
	/* The size that hosts see, and the part of the base in use. */
	uint64_t size_bytes;
	uint64_t base_bytes;
	struct {
		bool used;
		char name[MLS_KEY_NAME_SIZE];
	} slots[MLS_KEY_SLOTS];
};

/* Kinds of metadata, as bits. The headers and the journal are always kept twice. */
enum mls_metadata {
	MLS_METADATA_WAL = 1,
	MLS_METADATA_INDEX = 2,
	MLS_METADATA_KEYS = 4,
	MLS_METADATA_LINEAGE = 8,
};

/* How much of an open volume's metadata has the parity to survive 64 KiB of damage. */
struct mls_redundancy {
	/* There is room for parity whatever the volume holds. A version 1 reserve lacks that. */
	bool guaranteed;
	/* The kinds of which some part has no parity now. */
	uint32_t lacking;
	uint64_t protected_bytes;
	uint64_t unprotected_bytes;
	/* Logs that were written anew since the open because a block of them was bad. */
	uint64_t repaired_logs;
	/* Zero. Later releases put new figures here, so that the size stays. */
	uint64_t unused[8];
};

/* "wal", "index", "keys" or "lineage"; NULL for anything but one of those bits. */
MLS_API const char *mls_metadata_name(uint32_t kind);

/*
 * Reads one copy of the header with no key, so nothing in `info` is authenticated. Returns 0,
 * -ENODATA if the block is no header, -EBADMSG if it is a damaged one, or -ENOTSUP if it has an
 * unknown version or required feature.
 */
MLS_API int mls_header_inspect(const void *block, struct mls_info *info, struct mls_error *error);

/* Destroys the key slots in one copy, sound or not. With both written back, no key opens. */
MLS_API void mls_header_erase_slots(void *block);

#endif
