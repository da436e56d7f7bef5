/* SPDX-License-Identifier: BSD-3-Clause */

/* What a run has reached. A run of all scenarios fails if any count stays at zero. */

#ifndef SIM_TALLY_H
#define SIM_TALLY_H

#include "mls/stats.h"

/* clang-format off */
#define TALLY_OWN(X) \
	X(crash_cases, "crash cases") \
	X(recovery_crashes, "  of them during recovery") \
	X(format_crashes, "  of them during format") \
	X(kills, "  of them with the base's cache kept volatile") \
	X(tamper_cases, "tamper cases") \
	X(open_tampers, "  of them while open") \
	X(refusals, "  of them refused at open") \
	X(rollbacks, "  of them opened at an earlier commit") \
	X(full_views, "cases with every block read") \
	X(checks, "runs of mls_volume_check") \
	X(requests, "host requests") \
	X(partial_writes, "writes of part of a block") \
	X(full_volumes, "overwrites of a full volume") \
	X(capacity_errors, "capacity errors in atomic mode") \
	X(device_faults, "faults of the base") \
	X(anchor_faults, "faults of the anchor") \
	X(failed_volumes, "volumes turned read-only") \
	X(fenced_volumes, "volumes fenced") \
	X(resumed_rekeys, "rekeys resumed after a crash") \
	X(snapshots, "snapshots taken") \
	X(dropped_snapshots, "  of them dropped for space") \
	X(reverts, "reverts") \
	X(streams, "streams received or refused") \
	X(seals, "distinct (key, nonce) pairs")

/* Fields of struct mls_stats. */
#define TALLY_ENGINE(X) \
	X(commit_snapshots, "journal snapshots") \
	X(index_replayed_records, "records replayed from the WAL") \
	X(index_checkpoints, "checkpoints") \
	X(index_range_deletes, "range deletes") \
	X(index_waits, "waits for compaction") \
	X(index_rebuilds, "rebuilds of BVT and RIT") \
	X(space_waits, "waits for space") \
	X(space_gap_segments, "segments filled in their gaps") \
	X(space_found_by_lookup, "dead blocks found by look-up") \
	X(space_found_by_compaction, "dead blocks found by compaction") \
	X(cleaner_segments, "segments cleaned") \
	X(defrag_moved_bytes, "bytes defragmented") \
	X(base_unmap_bytes, "bytes unmapped on the base") \
	X(written_rekey_bytes, "bytes re-encrypted") \
	X(scrub_completed, "scrubs") \
	X(failed_data_checks, "data blocks that failed their check") \
	X(failed_metadata_checks, "metadata blocks that failed their check")
/* clang-format on */

struct tally {
#define TALLY_FIELD(name, text) uint64_t name;
	TALLY_OWN(TALLY_FIELD)
	TALLY_ENGINE(TALLY_FIELD)
#undef TALLY_FIELD
	uint64_t levels;
	uint64_t level_compactions[MLS_MAX_LEVELS];
};

extern struct tally g_tally;

/* Once for each open of a volume, at its end. */
void tally_add_stats(const struct mls_stats *stats);

uint64_t tally_cases(void);

/* Prints the counts, and returns how many are zero. */
unsigned tally_report(void);

#endif
