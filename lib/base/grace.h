/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Grace periods: how the writer learns that no other core still uses something that it has
 * unpublished, with no lock and no cache line that readers write in common.
 *
 * A reader counts its open sections under the parity of the current period. The writer starts a new
 * period when every count of the one before the current is 0. After two such steps, every section
 * that was open at the start has ended.
 */

#ifndef MLS_BASE_GRACE_H
#define MLS_BASE_GRACE_H

#include "base/util.h"

/* One thread's counts. It stays in the list until the grace is destroyed, and is reused. */
struct mls_grace_reader {
	_Alignas(MLS_CACHE_LINE) atomic_uint sections[2];
	/* A figure for the stats, which the thread keeps here since the line is its own. */
	mls_counter tally;
	atomic_bool taken;
	struct mls_grace *grace;
	struct mls_grace_reader *next;
};

/* Zero it to start. */
struct mls_grace {
	_Alignas(MLS_CACHE_LINE) _Atomic uint64_t period;
	_Atomic(struct mls_grace_reader *) readers;
};

void mls_grace_destroy(struct mls_grace *grace);

/* From any thread. NULL if memory is short. */
struct mls_grace_reader *mls_grace_join(struct mls_grace *grace);
void mls_grace_part(struct mls_grace_reader *reader);

/* The sum of the readers' tallies. */
uint64_t mls_grace_tally(const struct mls_grace *grace);

/* Waits until every section that is open now has ended. On the writer thread only. */
void mls_grace_wait(struct mls_grace *grace);

/* Opens a section. The result goes to mls_grace_leave, on the same thread. */
static inline unsigned
mls_grace_enter(struct mls_grace_reader *reader)
{
	for (;;) {
		uint64_t period = atomic_load(&reader->grace->period);
		atomic_uint *count = &reader->sections[period & 1];
		unsigned open = atomic_load_explicit(count, memory_order_relaxed);

		/* A count above 0 is visible to the writer already, and saves the fence. */
		if (open > 0) {
			atomic_store_explicit(count, open + 1, memory_order_release);
			return period & 1;
		}
		atomic_store(count, 1);
		if (atomic_load(&reader->grace->period) == period) {
			return period & 1;
		}
		atomic_store(count, 0);
	}
}

static inline void
mls_grace_leave(struct mls_grace_reader *reader, unsigned section)
{
	atomic_uint *count = &reader->sections[section];

	atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) - 1,
			      memory_order_release);
}

#endif
