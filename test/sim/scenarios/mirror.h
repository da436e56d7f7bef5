/* SPDX-License-Identifier: BSD-3-Clause */

/* A volume on several members. */

#ifndef SIM_SCENARIOS_MIRROR_H
#define SIM_SCENARIOS_MIRROR_H

/* clang-format off */
#define MIRROR_SCENARIOS(X) \
	X(mirror_adversary, "the adversary owns all members but one, and no request fails") \
	X(mirror_scattered, "each block is sound on one member only: all reads, and a scrub repairs all") \
	X(mirror_crashes, "a crash at any write, in a resync too, keeps the last flush") \
	X(mirror_twice, "a member that missed a commit in a crash stays whole if the next open crashes too") \
	X(mirror_stale, "a member that was rolled back, wiped or swapped is brought up to date") \
	X(mirror_refusals, "a fork, a lone member and what is not the volume's are refused, untouched") \
	X(mirror_outage, "a member that fails or hangs is dropped in time, and then gets what changed") \
	X(mirror_medley, "members come and go through growth, rekeys, moves and migration, on thin bases too") \
	X(mirror_thin, "a thin member gives back what was unmapped while it was away") \
	X(mirror_overtaken, "a member that returns gets the blocks that were being moved just then") \
	X(mirror_reads, "reads are spread over the members, and avoid a slow one") \
	X(mirror_move, "a plain volume of either version moves to another base while it serves")
/* clang-format on */

#endif
