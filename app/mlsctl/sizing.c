/* SPDX-License-Identifier: BSD-3-Clause */

#include "sizing.h"

#include "volume/format/header.h"

#include "text.h"

/* What hosts would get. A geometry with no regions is that of a volume to be made. */
static uint64_t
yield(const struct mls_geometry *from, uint64_t base_bytes)
{
	const uint64_t blocks = base_bytes / MLS_BLOCK_SIZE;
	struct mls_geometry geometry = *from;
	int rc = from->region_count == 0 ? mls_geometry_plan(&geometry, blocks, NULL, NULL)
					 : mls_geometry_grow(&geometry, blocks, NULL);

	return rc == 0 ? mls_bytes(geometry.size) : 0;
}

int
base_size_for(struct ctl *ctl, const void *header, uint64_t volume_bytes, uint64_t present,
	      uint64_t *base_bytes)
{
	struct mls_header from = {0};
	uint64_t short_mib = present / MLS_MIB, enough_mib = MLS_MAX_BASE_BYTES / MLS_MIB, most;

	from.geometry.version = (uint32_t)ctl->params.format_version;
	from.geometry.block_size = MLS_BLOCK_SIZE;
	from.geometry.spare_percent = ctl->params.spare_percent ?: MLS_DEFAULT_SPARE_PERCENT;
	if (header != NULL) {
		mls_header_decode(header, &from, NULL);
	}
	*base_bytes = present;
	if (present > MLS_MAX_BASE_BYTES || yield(&from.geometry, present) >= volume_bytes) {
		return 0;
	}
	most = mls_max(yield(&from.geometry, MLS_MAX_BASE_BYTES), mls_bytes(from.geometry.size));
	if (most < volume_bytes) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "no base gives hosts %s: the limit for this volume is %s",
				     size_text(volume_bytes).text, size_text(most).text);
	}
	/* The yield dips where the index gains a level, so only a size that was tried is named. */
	while (enough_mib - short_mib > 1) {
		const uint64_t mib = short_mib + (enough_mib - short_mib) / 2;

		if (yield(&from.geometry, mib * MLS_MIB) >= volume_bytes) {
			enough_mib = mib;
		} else {
			short_mib = mib;
		}
	}
	*base_bytes = enough_mib * MLS_MIB;
	return 0;
}
