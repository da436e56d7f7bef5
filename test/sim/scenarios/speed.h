/* SPDX-License-Identifier: BSD-3-Clause */

/* The second cipher, and look-ups that cores serve by themselves. */

#ifndef SIM_SCENARIOS_SPEED_H
#define SIM_SCENARIOS_SPEED_H

/* clang-format off */
#define SPEED_SCENARIOS(X) \
	X(crash_cipher, "a change of cipher, either way, outlasts crashes and leaves no key of the other") \
	X(small_cache, "reads that miss the cache are right, while tables are merged, misread and moved")
/* clang-format on */

#endif
