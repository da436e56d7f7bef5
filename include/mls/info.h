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

/*
 * Reads one copy of the header with no key, so nothing in `info` is authenticated. Returns 0,
 * -ENODATA if the block is no header, -EBADMSG if it is a damaged one, or -ENOTSUP if it has an
 * unknown version or required feature.
 */
MLS_API int mls_header_inspect(const void *block, struct mls_info *info, struct mls_error *error);

/* Destroys the key slots in one copy, sound or not. With both written back, no key opens. */
MLS_API void mls_header_erase_slots(void *block);

#endif
