/* SPDX-License-Identifier: BSD-3-Clause */

/* Crashes, attacks and faults in ordinary work. Quick ones come first, so a fault shows soon. */

#ifndef SIM_SCENARIOS_CORE_H
#define SIM_SCENARIOS_CORE_H

/* clang-format off */
#define CORE_SCENARIOS(X) \
	X(clean_run, "with no fault, reads are right and a reopen keeps everything") \
	X(crash_format, "a crash at each write of a format leaves no volume, the old one or an empty one") \
	X(crash_commits, "a crash at each write of small commits, closes and opens keeps the last flush") \
	X(crash_reopen, "a crash at each write of many opens, which shed data keys, loses nothing") \
	X(short_of_memory, "an open that runs out of I/O memory is refused, and leaks nothing") \
	X(refusals, "a wrong key, base or parameter is refused, and nothing is formatted unasked") \
	X(rollback, "an anchor refuses an older image, a fork, a wiped base and another volume") \
	X(fencing, "of two instances, the earlier can flush nothing new") \
	X(receipts, "a receipt passes on what descends from it, and tells rollback from fork") \
	X(anchor_faults, "an anchor that fails or answers late fails flushes, and raises no false alarm") \
	X(anchor_interval, "with an interval the anchor is updated less often, and lags by no more") \
	X(anchor_moves, "a crash at each write of taking or changing an anchor raises no false alarm") \
	X(racing_writes, "racing writes to one block leave what some order of them would") \
	X(crash_keys, "a crash at each write of adding or removing a key leaves the old set or the new") \
	X(damage_root, "one damaged block of header or journal loses nothing, and an open mends it") \
	X(cut_journal, "a commit that is lost in both copies, before a later one, refuses the open") \
	X(damage_wal, "a WAL that is damaged beyond its parity refuses the open, by name") \
	X(damage_data, "a damaged data block costs that block; scrub lists it and a write heals it") \
	X(damage_table, "a table block lost with its parity costs one leaf's range, and leaks no space") \
	X(damage_hints, "a damaged BVT or RIT is rebuilt, and loses nothing") \
	X(tamper_closed, "after tampering, reads are right or fail, or all is at an earlier commit") \
	X(tamper_open, "under tampering while open, reads are right or fail") \
	X(failing_base, "after failed or slow requests, no flush lies and nothing hangs") \
	X(outage, "part of the base is unreadable for seconds, in compaction or a rekey, and all is kept") \
	X(failed_forced_write, "in atomic mode a forced write that fails commits nothing") \
	X(slow_reads, "a read that takes long finds its block, though the address is overwritten meanwhile") \
	X(lying_base, "on a base that drops writes or flushes, reads are right or fail") \
	X(crash_compaction, "a crash at each write of checkpoints and compactions keeps the last flush") \
	X(crash_unmap, "a crash at each write of range deletes keeps the last flush") \
	X(crash_sectors, "a crash at each write of 512-byte writes from several cores tears no block") \
	X(crash_full, "a crash at each write of a full volume and its cleaner keeps the last flush") \
	X(crash_atomic, "in atomic mode, a crash at each write leaves exactly the last flush") \
	X(crash_rekey, "a crash at each write of a rekey loses nothing, and the rekey resumes") \
	X(revocation, "after a rekey no old key seals anything, and none is left") \
	X(forgery, "a volume forged with the old volume key passes no anchor or receipt after a rekey") \
	X(crash_epochs, "a crash or a failure in a rekey's switch keeps receipts good, and its seed secret") \
	X(rekey_anchor, "a rekey says if its anchor is away or taken, and never leaves it far behind") \
	X(crash_scrub, "a crash at each write of a scrub that mends loses nothing") \
	X(crash_grow, "a crash at each write of growth leaves the old size or the new") \
	X(full_volume, "a full volume takes any overwrite or unmap") \
	X(crash_random, "random crashes in a long life of random work keep the last flush")
/* clang-format on */

#endif
