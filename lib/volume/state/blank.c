/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/blank.h"

#include "mls/info.h"

#define BLANK_BLOCKS (MLS_MIB / MLS_BLOCK_SIZE)

static int
is_blank(struct mls_disk *disk, uint8_t *buffer, uint64_t first, uint64_t end)
{
	for (uint64_t block = first; block < end; block += MLS_DEVICE_MAX_BLOCKS) {
		uint64_t count = mls_min(end - block, MLS_DEVICE_MAX_BLOCKS);

		if (mls_disk_read(disk, block, count, buffer) != 0) {
			return -EIO;
		}
		if (!mls_is_zero(buffer, mls_bytes(count))) {
			return -ENODATA;
		}
	}
	return 0;
}

int
mls_base_is_blank(struct mls_disk *disk, uint64_t blocks)
{
	uint8_t *buffer = mls_disk_alloc(disk, MLS_DEVICE_MAX_BLOCKS);
	int rc = buffer ? is_blank(disk, buffer, 0, mls_min(blocks, MLS_HEADER_B_BLOCK + 1))
			: -ENOMEM;

	if (rc == 0) {
		rc = is_blank(disk, buffer, blocks - mls_min(blocks, BLANK_BLOCKS), blocks);
	}
	mls_disk_free(disk, buffer);
	return rc;
}
