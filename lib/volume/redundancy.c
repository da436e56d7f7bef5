/* SPDX-License-Identifier: BSD-3-Clause */

/* What an open volume tells of its parity. */

#include "volume/volume.h"

const char *
mls_metadata_name(uint32_t kind)
{
	switch (kind) {
	case MLS_METADATA_WAL:
		return "wal";
	case MLS_METADATA_INDEX:
		return "index";
	case MLS_METADATA_KEYS:
		return "keys";
	case MLS_METADATA_LINEAGE:
		return "lineage";
	default:
		return NULL;
	}
}

static enum mls_metadata
kind_of(const struct mls_log *log)
{
	switch (log->bucket) {
	case MLS_BUCKET_WAL:
		return MLS_METADATA_WAL;
	case MLS_BUCKET_KEYS:
		return MLS_METADATA_KEYS;
	case MLS_BUCKET_LINEAGE:
		return MLS_METADATA_LINEAGE;
	default:
		return MLS_METADATA_INDEX;
	}
}

void
mls_volume_get_redundancy(const struct mls_volume *volume, struct mls_redundancy *redundancy)
{
	const struct mls_store *store = &volume->store;

	*redundancy = (struct mls_redundancy){.guaranteed = store->policy == MLS_PARITY_ALL,
					      .repaired_logs = store->repaired_logs};
	for (size_t i = 0; i < store->log_count; i++) {
		const struct mls_log *log = store->logs[i];

		if (mls_log_lacks_parity(log)) {
			redundancy->lacking |= kind_of(log);
			redundancy->unprotected_bytes += mls_bytes(mls_log_end(log));
		} else {
			redundancy->protected_bytes += mls_bytes(mls_log_end(log));
		}
	}
}
