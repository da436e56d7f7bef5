/* SPDX-License-Identifier: BSD-3-Clause */

/* Damage to the base stays small. */

#ifndef SIM_SCENARIOS_CONTAINMENT_H
#define SIM_SCENARIOS_CONTAINMENT_H

/* clang-format off */
#define CONTAINMENT_SCENARIOS(X) \
	X(sweep, "any 64 KiB of a closed or killed volume costs only its data, and is written anew") \
	X(sweep_smallest, "the same on a base of 64 MiB, with the sizes that users get") \
	X(crash_parity, "a crash at each write, and then 64 KiB of the WAL lost, keeps the last flush") \
	X(crash_repair, "a crash while a damaged log is written anew loses nothing") \
	X(refusing_chunks, "metadata goes around blocks that refuse writes, and no request fails") \
	X(crash_migration, "a crash at each write of a migration leaves a whole volume of either version") \
	X(rationed_parity, "in a version 1 reserve, parity takes only what the logs leave, and says so")
/* clang-format on */

#endif
