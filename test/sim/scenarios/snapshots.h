/* SPDX-License-Identifier: BSD-3-Clause */

/* Snapshots, and the streams that carry them. */

#ifndef SIM_SCENARIOS_SNAPSHOTS_H
#define SIM_SCENARIOS_SNAPSHOTS_H

/* clang-format off */
#define SNAPSHOT_SCENARIOS(X) \
	X(snapshot_life, "snapshots never change, through load, cleaning, rekeys, growth and crashes") \
	X(snapshot_crashes, "a crash leaves a snapshot, a deletion or a revert whole or not at all") \
	X(snapshot_space, "a write drops the oldest snapshot after a warning, or fails if that is kept") \
	X(snapshot_pressure, "no write fails, however the snapshots crowd the data or the index") \
	X(snapshot_rekey, "a rekey takes snapshots along, and stores no shared block twice") \
	X(snapshot_attacks, "the base can neither change a snapshot nor bring a deleted one back") \
	X(snapshot_damage, "a damaged index costs a snapshot reads, and never holds up its deletion") \
	X(snapshot_mirror, "a member that joins a mirror gets every snapshot") \
	X(snapshot_thin, "a revert that lacks room costs no snapshot") \
	X(snapshot_lossy_revert, "a revert ends, in any mode, though a block is unreadable") \
	X(stream_chain, "streams carry each snapshot, and read and hold only what changed") \
	X(stream_damaged_target, "a failed receive leaves a damaged target usable") \
	X(stream_refusals, "a stream that is cut, changed or out of place leaves the target as it was")
/* clang-format on */

#endif
