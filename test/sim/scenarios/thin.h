/* SPDX-License-Identifier: BSD-3-Clause */

/* Bases that take their storage from a pool, and holes. */

#ifndef SIM_SCENARIOS_THIN_H
#define SIM_SCENARIOS_THIN_H

/* clang-format off */
#define THIN_SCENARIOS(X) \
	X(thin_load, "under constant overwrites a volume takes at most twice its data and a constant") \
	X(thin_shrinks, "space that hosts unmap goes back for any size of unit, under load and after a crash") \
	X(thin_runs_out, "a full pool refuses new data, loses nothing, and is left by growth or by unmaps") \
	X(thin_churn, "crashes, rekeys and growth keep every promise while a pool fills and empties") \
	X(seeks, "a seek finds the next data or hole, also of writes that are still buffered")
/* clang-format on */

#endif
