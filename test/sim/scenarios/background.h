/* SPDX-License-Identifier: BSD-3-Clause */

/* Background work rides out a base that fails or lies for a while. */

#ifndef SIM_SCENARIOS_BACKGROUND_H
#define SIM_SCENARIOS_BACKGROUND_H

/* clang-format off */
#define BACKGROUND_SCENARIOS(X) \
	X(misreads, "reads that fail or lie, for moments or minutes, cost no background work any data") \
	X(misread_scrub, "a scrub waits out a base that misreads, and lists no sound block") \
	X(rebuild_stalls, "a write beside a rebuild that stalls fails, and the volume stays writable") \
	X(long_outage, "while the index cannot be read, writes end, flushes work and the volume closes") \
	X(damage_passes, "what is unreadable is kept through a scrub, a rekey and writes, and reads again") \
	X(index_fills_beside_damage, "writes and unmaps that fill a stalled index lose no acknowledged write") \
	X(lost_index_blocks, "an index block lost with its twin and its parity costs no read") \
	X(sparse_leaf, "a lost leaf of far-apart overwrites costs little, before and after a scrub") \
	X(rekey_at_key_limit, "a rekey that starts with the most data keys never wears one out") \
	X(accept_loss, "giving damage up costs only what is listed, and lets writes and a rekey go on")
/* clang-format on */

#endif
