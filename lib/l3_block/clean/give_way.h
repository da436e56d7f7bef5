/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume is quiet when hosts do not write, but they may still read. Moves that nobody asked for
 * then go step by step, and pause after each so that the cleaner and defragmentation each take
 * at most a tenth of the base's time.
 */

#ifndef MLS_BLOCK_GIVE_WAY_H
#define MLS_BLOCK_GIVE_WAY_H

#include "l3_block/clean/relocator.h"

/* Zero it. On the writer thread. */
struct mls_give_way {
	/* What hosts had read when the last step ended. */
	uint64_t read_bytes;
	/* The next step is not to begin before this. */
	uint64_t due_ns;
};

/*
 * Ends a step of `relocator` that began at `began_ns`. If hosts have read since the last one, it
 * waits for the step's I/O and sets `due_ns`. Returns 0 or the relocator's error.
 */
int mls_give_way_after_step(struct mls_give_way *way, struct mls_common *common,
			    struct mls_relocator *relocator, uint64_t began_ns);

#endif
