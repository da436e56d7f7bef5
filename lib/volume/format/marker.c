/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * As in LUKS2, and so big-endian:
 *
 *      0  magic "SKUL\xba\xbe"     24  label (48)
 *      6  version (2)             168  UUID, as text (40)
 *                                 256  offset of this block, in bytes (8)
 */

#include "volume/format/marker.h"

#include <endian.h>
#include <stdio.h>

#define MAGIC_AND_VERSION "SKUL\xba\xbe\x00\x02"
#define LABEL "bdev_mls"

enum {
	AT_LABEL = 24,
	AT_UUID = 168,
	AT_OFFSET = 256,
};

void
mls_marker_encode(const uint8_t *uuid, uint8_t *block)
{
	const uint64_t offset = htobe64(mls_bytes(MLS_MARKER_BLOCK));
	char *text = (char *)block + AT_UUID;

	memset(block, 0, MLS_BLOCK_SIZE);
	memcpy(block, MAGIC_AND_VERSION, sizeof(MAGIC_AND_VERSION) - 1);
	memcpy(block + AT_LABEL, LABEL, sizeof(LABEL));
	for (unsigned i = 0; i < MLS_UUID_SIZE; i++) {
		text += sprintf(text, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x",
				uuid[i]);
	}
	memcpy(block + AT_OFFSET, &offset, sizeof(offset));
}
