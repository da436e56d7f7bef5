/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume: the four layers under one header, with its anchor. The files of this folder open and
 * close it. Each part has a folder, which includes only those listed after it:
 *
 *   mirror/     what each member of a mirror holds, and bringing it up to date
 *   stream/     sending a snapshot, and receiving one
 *   snapshot/   taking, deleting and reverting to snapshots
 *   admin/      the queue of calls: key slots, rekey, scrub, growth
 *   freshness/  the anchor and receipts
 *   state/      the live header, the volume key, epochs and their lineage
 *   format/     the header's bytes and the division of a base; it has no state
 *
 * All on the writer thread, and calls that return a status wait.
 */

#ifndef MLS_VOLUME_VOLUME_H
#define MLS_VOLUME_VOLUME_H

#include "volume/mirror/mirroring.h"
#include "volume/state/cache_share.h"

/* In secret memory. */
struct mls_volume {
	struct mls_volume_params params;
	struct mls_tuning tuning;
	struct mls_disk disk;
	struct mls_disk compactor_disk;
	struct mls_device_queue *readback;
	struct mls_store store;
	bool has_store;
	struct mls_cache_share cache_share;

	struct mls_volume_state state;
	struct mls_anchoring anchoring;
	struct mls_admin admin;
	/* NULL for a plain volume. Until it is made, the parameters have the members. */
	struct mls_mirroring *mirroring;
	struct mls_mirror_params mirror_params;

	/* What hosts read: MLS_LIVE, or the snapshot of a revert that the open did not end. */
	uint64_t shown;

	/* How an open or a close ends. */
	struct mls_task ending;
	int status;
	mls_done_fn done;
	void *done_arg;
	struct mls_volume **opened;
	struct mls_error *error;
};

#endif
