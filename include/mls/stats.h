/* SPDX-License-Identifier: BSD-3-Clause */

/* What an open volume tells of itself. Counters start from 0 at each open. */

#ifndef MLS_STATS_H
#define MLS_STATS_H

#include "mls/types.h"

#define MLS_MAX_LEVELS 12u

/* How one kind of background work stands, or how it last ended. */
enum mls_work_status {
	/* It has not run. */
	MLS_WORK_IDLE,
	MLS_WORK_RUNNING,
	/* It cannot read what it needs. It gives nothing up, and tries again. */
	MLS_WORK_WAITING,
	/* It reached its end, and left no damage that it knows of; or it did leave some. */
	MLS_WORK_CLEAN,
	MLS_WORK_DAMAGED,
	/* It ended early: by request, or because the volume is open read-only. */
	MLS_WORK_STOPPED,
	/* It ended early by an error, which `last_error` gives. */
	MLS_WORK_FAILED,
};

#define MLS_WORK_STATUS_HELP                                                                       \
	": 0 idle, 1 running, 2 waiting, 3 clean, 4 damaged, 5 stopped, 6 failed"

/*
 * X(group, name, COUNTER or GAUGE, help): each is the field `group_name` of struct mls_stats. New
 * ones go at the end, so those of a group need not be adjacent.
 */
/* clang-format off */
#define MLS_STATS(X) \
	X(space, size_bytes, GAUGE, "Size that hosts see") \
	X(space, data_bytes, GAUGE, "Data area of the base, spare included") \
	X(space, live_bytes, GAUGE, "Data that the index refers to") \
	X(space, unsettled_bytes, GAUGE, "At most this much live data is overwritten, not yet found") \
	X(space, stale_bytes, GAUGE, "Dead data that the last commit still holds") \
	X(space, free_bytes, GAUGE, "Data area ready for writes") \
	X(space, segments, GAUGE, "Segments in the data area") \
	X(space, free_segments, GAUGE, "Segments that are wholly free") \
	X(space, reserved_bytes, GAUGE, "Area for the index and the other logs") \
	X(space, reserved_used_bytes, GAUGE, "Part of the reserved area in use") \
	X(space, waits, COUNTER, "Times that writes waited for free blocks") \
	X(space, gap_segments, COUNTER, "Used segments whose gaps took writes") \
	X(space, found_by_lookup, COUNTER, "Dead blocks found by look-up") \
	X(space, found_by_compaction, COUNTER, "Dead blocks found by compaction") \
	X(host, read_bytes, COUNTER, "Read by hosts") \
	X(host, write_bytes, COUNTER, "Written by hosts, in whole 4 KiB blocks") \
	X(host, unmap_bytes, COUNTER, "Unmapped by hosts, in whole 4 KiB blocks") \
	X(host, flushes, COUNTER, "Flushes and forced writes") \
	X(written, data_bytes, COUNTER, "Written to the base for hosts' data") \
	X(written, cleaner_bytes, COUNTER, "Written to the base by the cleaner") \
	X(written, rekey_bytes, COUNTER, "Written to the base to re-encrypt data") \
	X(written, wal_bytes, COUNTER, "Written to the base for the WAL, keys and lineage") \
	X(written, table_bytes, COUNTER, "Written to the base for sorted tables") \
	X(written, journal_bytes, COUNTER, "Written to the base for the journal and headers") \
	X(base, writes, COUNTER, "Write requests to the base") \
	X(base, flushes, COUNTER, "Flushes of the base") \
	X(base, unmap_bytes, COUNTER, "Unmapped on the base") \
	X(base, metadata_read_bytes, COUNTER, "Read from the base for metadata and background work") \
	X(base, errors, COUNTER, "Requests that the base failed") \
	X(commit, sync_id, GAUGE, "The last durable commit") \
	X(commit, count, COUNTER, "Commits") \
	X(commit, snapshots, COUNTER, "Commits that wrote a journal snapshot") \
	X(anchor, sync_id, GAUGE, "The commit that the anchor holds") \
	X(anchor, updates, COUNTER, "Updates of the anchor") \
	X(anchor, errors, COUNTER, "Updates of the anchor that failed") \
	X(index, levels, GAUGE, "Levels of the logical table") \
	X(index, tables, GAUGE, "Sorted tables") \
	X(index, replayed_records, GAUGE, "Records that this open replayed from the WAL") \
	X(index, checkpoints, COUNTER, "Memtables merged into the tables") \
	X(index, compactions, COUNTER, "Compaction steps") \
	X(index, range_deletes, COUNTER, "Unmaps that cut a range out of the tables") \
	X(index, waits, COUNTER, "Times that writes waited for compaction") \
	X(index, rebuilds, COUNTER, "Rebuilds of the validity and reverse tables") \
	X(cleaner, segments, COUNTER, "Segments that the cleaner emptied") \
	X(cleaner, moved_blocks, COUNTER, "Blocks that the cleaner moved") \
	X(cache, table_hits, COUNTER, "Look-ups that memory answered") \
	X(cache, table_misses, COUNTER, "Table blocks that a look-up had to read") \
	X(cache, node_hits, COUNTER, "Merkle nodes found in the cache") \
	X(cache, node_misses, COUNTER, "Merkle nodes read into the cache") \
	X(memory, cache_budget_bytes, GAUGE, "Limit of the two caches") \
	X(memory, cache_bytes, GAUGE, "Held by the two caches") \
	X(memory, other_bytes, GAUGE, "Held by memtables, table lists, bitmaps, channels and the write buffer") \
	X(failed, data_checks, COUNTER, "Data blocks that failed their check") \
	X(failed, metadata_checks, COUNTER, "Metadata blocks that failed their check") \
	X(failed, damaged_bytes, GAUGE, "Logical ranges known to be unreadable") \
	X(keys, data_keys, GAUGE, "Data keys that blocks still need") \
	X(rekey, running, GAUGE, "1 while a rekey is under way") \
	X(rekey, remaining_bytes, GAUGE, "Data still under the old keys") \
	X(scrub, running, GAUGE, "1 while a scrub is under way") \
	X(scrub, position_bytes, GAUGE, "Logical offset that the latest scrub has reached") \
	X(scrub, checked_bytes, GAUGE, "Data and metadata that the latest scrub has checked") \
	X(scrub, bad_metadata_blocks, GAUGE, "Bad metadata blocks that the latest scrub found") \
	X(scrub, completed, COUNTER, "Scrubs that reached the end") \
	X(scrub, status, GAUGE, "The latest scrub" MLS_WORK_STATUS_HELP) \
	X(scrub, unrepaired_blocks, GAUGE, "Bad metadata blocks that the latest scrub left bad") \
	X(rekey, status, GAUGE, "Re-encryption" MLS_WORK_STATUS_HELP) \
	X(index, status, GAUGE, "Compaction and rebuilds" MLS_WORK_STATUS_HELP) \
	X(cleaner, status, GAUGE, "The cleaner" MLS_WORK_STATUS_HELP) \
	X(failed, damaged_ranges, GAUGE, "Number of logical ranges known to be unreadable") \
	X(failed, root_copies, GAUGE, "Copies of the header or journal that the base refuses to write") \
	X(write_buffer, size_bytes, GAUGE, "Limit of the write buffer") \
	X(write_buffer, used_bytes, GAUGE, "Writes that are encrypted, and not yet on the base and indexed") \
	X(write_buffer, waits, COUNTER, "Times that writes waited because the buffer was full") \
	X(write_buffer, rewritten_blocks, COUNTER, "Acknowledged blocks that the base refused, and that were sent again") \
	X(placement, policy, GAUGE, "Where writes go when free segments run out: 1 gaps, 2 segments") \
	X(placement, base_iops, GAUGE, "Reads of 4 KiB a second, as last measured; 0 if not, or over 100,000") \
	X(placement, base_bandwidth, GAUGE, "Bytes a second in reads of 256 KiB, measured with those") \
	X(defrag, running, GAUGE, "1 while a defragmentation that was asked for is under way") \
	X(defrag, status, GAUGE, "The latest defragmentation asked for" MLS_WORK_STATUS_HELP) \
	X(defrag, position_bytes, GAUGE, "Logical offset that it has reached") \
	X(defrag, moved_bytes, COUNTER, "Moved into logical order, asked or unasked") \
	X(thin, grain_bytes, GAUGE, "Step in which storage is taken from a thin base and given back; 0 on a thick one") \
	X(thin, taken_bytes, GAUGE, "Storage that the volume holds of a thin base") \
	X(thin, refusals, COUNTER, "Times that a thin base had no storage to give") \
	X(scrub, completed_time_seconds, GAUGE, "Unix time at which a scrub last reached the end; 0 if none has since the open")
/* clang-format on */

enum mls_state {
	MLS_STATE_ONLINE,
	/* Opened read-only. */
	MLS_STATE_READ_ONLY,
	/* Turned read-only by an error, or because another instance took the anchor. */
	MLS_STATE_FAILED,
	MLS_STATE_FENCED,
	/* As online, but a thin base has no more storage to give, so new data may be refused. */
	MLS_STATE_FULL,
};

struct mls_stats {
	enum mls_state state;
	/* Why the volume failed, or else the latest trouble that it got over. May be empty. */
	struct mls_error last_error;
	bool anchored;
	/* Compaction steps into each level of the logical table; 0 is the largest level. */
	uint64_t level_compactions[MLS_MAX_LEVELS];
#define MLS_STATS_FIELD(group, name, kind, help) uint64_t group##_##name;
	MLS_STATS(MLS_STATS_FIELD)
#undef MLS_STATS_FIELD
	/* An enum mls_data_cipher: that of new writes. */
	uint64_t cipher;
	/* Later releases take new figures from here, so that the size stays. */
	uint64_t unused[9];
};

/* "online", "read_only", "failed", "fenced" or "full". */
MLS_API const char *mls_state_name(enum mls_state state);
/* "idle", "running", "waiting", "clean", "damaged", "stopped" or "failed". */
MLS_API const char *mls_work_status_name(enum mls_work_status status);

#endif
