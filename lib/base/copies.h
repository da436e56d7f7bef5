/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A base that keeps several copies of each block, as its readers see it. A read gets any one copy.
 * Only the reader can tell whether that is right, so when it is not, the reader lends its check to
 * `mend`, which tries them all.
 */

#ifndef MLS_BASE_COPIES_H
#define MLS_BASE_COPIES_H

#include "base/thread.h"
#include "mls/device.h"

#define MLS_MENDING_BLOCKS 64u

/* Blocks that are in use when the mending starts, and have no write on its way. */
struct mls_mending {
	uint32_t count;
	uint64_t blocks[MLS_MENDING_BLOCKS];
	/*
	 * Whether `copy`, which is in private memory, is right for block `i`. It is not asked about
	 * that block again after a yes. It runs on the copies' thread, and must not wait.
	 */
	bool (*check)(struct mls_mending *mending, uint32_t i, const uint8_t *copy);

	/* Masks of the blocks that have a sound copy, and of those that could be read at all. */
	uint64_t found;
	uint64_t readable;
};

struct mls_copies {
	/* Serves `thread` alone. It never shows a request's buffer to the base. */
	struct mls_device_queue queue;
	struct mls_thread *thread;
	/* Reads every copy, and writes a sound one over the rest. Waits, on any thread. */
	void (*mend)(struct mls_copies *copies, struct mls_mending *mending);
};

#endif
