/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * L3, the block device, as the volume layer sees it. This is the only header of L3 that the layer
 * above includes; parts.h lists the parts behind it.
 *
 * Calls are made on the writer thread. Those that return a status wait, unless they say otherwise.
 */

#ifndef MLS_BLOCK_BLOCKS_H
#define MLS_BLOCK_BLOCKS_H

#include "l0_journal/journal.h"
#include "l1_logstore/store.h"
#include "l2_index/shape.h"
#include "l3_block/common/limits.h"
#include "l3_block/common/requests.h"
#include "l3_block/common/snapshot.h"
#include "mls/admin.h"
#include "mls/io.h"
#include "mls/salvage.h"

struct mls_blocks;

struct mls_blocks_params {
	/* Of these: the threads, the device, the mode and the switches. */
	const struct mls_volume_params *volume;
	const uint8_t *uuid;
	uint32_t block_size;
	struct mls_journal *journal;
	/* Names the header in each commit. It may change in the stage before a cut. */
	const struct mls_header_stamp *stamp;
	struct mls_store *store;
	struct mls_disk *disk;
	struct mls_disk *compactor_disk;
	struct mls_index_shape shape;
	uint32_t cache_pages;
	uint32_t key_limit;
	uint64_t key_blocks;

	/* Takes over flushes whose commit is durable, for mls_blocks_end_flushes. */
	void (*flushed)(void *arg, struct mls_task_list *flushes);
	/* The data keys need attention, or the volume has failed or is closing. */
	void (*alert)(void *arg);
	void *arg;
};

/* Lifetime, in this order. */

/* Does not wait. Unless `*blocks` is left NULL, destroy it whatever this returns. */
int mls_blocks_create(const struct mls_blocks_params *params, struct mls_blocks **blocks);
/* Adds to the data area. Does not wait. 0 or -ENOMEM. */
int mls_blocks_add_segments(struct mls_blocks *blocks, uint64_t start, uint32_t segment_blocks,
			    uint32_t count);
/* One of these two. A failure of recovery is explained in `error`. */
int mls_blocks_format(struct mls_blocks *blocks);
int mls_blocks_recover(struct mls_blocks *blocks, bool salvage, struct mls_error *error);
/* Starts the fibers of a writable volume. */
int mls_blocks_start(struct mls_blocks *blocks);
/* To a snapshot or to MLS_LIVE. On the port's thread. Does not wait. */
int mls_blocks_open_channel(struct mls_blocks *blocks, uint64_t snapshot, struct mls_port port,
			    struct mls_channel **channel);
/* Waits for background work and then every fiber to end. Nothing may be submitted any more. */
void mls_blocks_stop(struct mls_blocks *blocks);
/*
 * After that: commits what is left, if the volume is free to; and unmaps free segments. Both wait.
 */
void mls_blocks_commit_last(struct mls_blocks *blocks);
void mls_blocks_unmap_base(struct mls_blocks *blocks);
/* `blocks` is stopped. */
void mls_blocks_destroy(struct mls_blocks *blocks);

/* A thin base. On any other these do nothing. They return 0, -ENOMEM or -ENOSPC. */

/* After recovery, before any write: takes storage for the first logs. A full base is no error. */
int mls_blocks_provision(struct mls_blocks *blocks);
/* Takes storage for blocks outside the reserve and the data. If `blank`, it may write zeroes. */
int mls_blocks_hold(struct mls_blocks *blocks, uint64_t block, uint64_t count, bool blank);
int mls_blocks_prepare_growth(struct mls_blocks *blocks, uint64_t base_blocks);
/* Has a thin base give back all unused storage again, for a member that has missed unmaps. */
void mls_blocks_unmap_again(struct mls_blocks *blocks);

/* Health. None of these waits. */

enum mls_state mls_blocks_state(const struct mls_blocks *blocks);
bool mls_blocks_is_closing(const struct mls_blocks *blocks);
/* Why the volume failed, or else the latest trouble that it got over. */
const char *mls_blocks_last_error(const struct mls_blocks *blocks);
/* Turns the volume read-only because `what` went wrong, and returns `status`. */
int mls_blocks_fail(struct mls_blocks *blocks, int status, const char *what);
/* The same, because another instance has taken the volume over. */
void mls_blocks_fence(struct mls_blocks *blocks, const char *why);
/* Tells of what the operator must not miss. */
void mls_blocks_announce(struct mls_blocks *blocks, const char *text);
/* Notes trouble that the volume gets over. The log gets one line a second at most. */
void mls_blocks_warn(struct mls_blocks *blocks, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Fills in L3's figures. */
void mls_blocks_get_stats(const struct mls_blocks *blocks, struct mls_stats *stats);
/* The cache of tables; and a figure that rises with every read and write. */
struct mls_cache *mls_blocks_cache(struct mls_blocks *blocks);
uint64_t mls_blocks_served(const struct mls_blocks *blocks);
size_t mls_blocks_get_damage(const struct mls_blocks *blocks, struct mls_range *ranges, size_t max);

static inline bool
mls_blocks_writable(const struct mls_blocks *blocks)
{
	return mls_blocks_state(blocks) == MLS_STATE_ONLINE;
}

/* Whether background work should go on. */
static inline bool
mls_blocks_working(const struct mls_blocks *blocks)
{
	return mls_blocks_writable(blocks) && !mls_blocks_is_closing(blocks);
}

/* Commits. A failure other than -EBUSY or -ECANCELED leaves the volume read-only. */

/*
 * Commits all that is indexed. `stages` may be NULL. -EBUSY in atomic mode with writes unflushed.
 */
int mls_blocks_commit(struct mls_blocks *blocks, const struct mls_commit_stages *stages);
/* Asks for a commit as soon as the volume is free to make one. Does not wait. */
void mls_blocks_commit_soon(struct mls_blocks *blocks);
/* Waits for a commit that writes a journal snapshot: one made now or else a host's next. */
int mls_blocks_commit_snapshot(struct mls_blocks *blocks);
/* Calls `run` while no commit is under way, so that it may use the journal. Returns its result. */
int mls_blocks_between_commits(struct mls_blocks *blocks, int (*run)(void *arg), void *arg);
void mls_blocks_end_flushes(struct mls_task_list *flushes, int status);
/* In the last stage of a commit that pauses maintenance, once the new segments are added. */
void mls_blocks_grow(struct mls_blocks *blocks, const struct mls_index_shape *shape,
		     uint32_t key_limit);

/* Background work. */

/*
 * Asks for work on the index. Returns 0, unless a wait ends with the work not done: -EROFS, or
 * -EAGAIN if the base keeps it from going on for now.
 */
int mls_blocks_request(struct mls_blocks *blocks, struct mls_work work);
/* Starts a fiber that must end once mls_blocks_is_closing. Does not wait. 0 or -ENOMEM. */
int mls_blocks_spawn(struct mls_blocks *blocks, void (*fn)(void *arg), void *arg);
/* As mls_volume_defrag_start and mls_volume_defrag_stop. Neither waits. */
int mls_blocks_start_defrag(struct mls_blocks *blocks, uint32_t rate_mib);
void mls_blocks_stop_defrag(struct mls_blocks *blocks);
/* For the calling fiber. NULL if memory is short. */
struct mls_sweep *mls_blocks_sweep(struct mls_blocks *blocks);
struct mls_survey *mls_blocks_survey(struct mls_blocks *blocks, enum mls_survey_kind kind);
/* As mls_store_create, but waits for room. */
int mls_blocks_create_log(struct mls_blocks *blocks, uint32_t bucket, unsigned copies,
			  uint64_t bytes, uint32_t meta_len, struct mls_log **log);
/* Checks every copy of a log's next few blocks from `*at`. Waits. Returns how many are bad. */
unsigned mls_blocks_verify_log(struct mls_blocks *blocks, struct mls_reader *reader,
			       struct mls_log *log, uint64_t *at);
/*
 * Writes a log anew, with parity, and asks for a commit. Returns 0, also if the log is gone,
 * -EBADMSG if a block of it cannot be rebuilt, or another errno. A failure changes nothing.
 */
int mls_blocks_repair_log(struct mls_blocks *blocks, uint64_t id);
/* Waits for every write to the base that has begun, but for those of the header and journal. */
void mls_blocks_await_writes(struct mls_blocks *blocks);
/* Has every member of a mirror hold the live data. Returns 0, -ECANCELED, -EIO or -ENOMEM. */
int mls_blocks_compare(struct mls_blocks *blocks, struct mls_comparison *comparison);
/* As mls_volume_check and mls_volume_list_mapped. */
int mls_blocks_check(struct mls_blocks *blocks, struct mls_error *error);
int mls_blocks_list_mapped(struct mls_blocks *blocks, struct mls_mapped_query *query);

/* Snapshots. One fiber at a time changes them, but the oldest may be dropped at any wait. */

struct mls_snapshot_use {
	/* The data blocks that its delta owns. */
	uint64_t blocks;
	/* Hosts have changed something since it was taken; some of it is listed as damaged. */
	bool changed;
	bool damaged;
};

/* These four do not wait. The first gives the oldest snapshot after an id, until the next wait. */
const struct mls_snapshot *mls_blocks_next_snapshot(const struct mls_blocks *blocks,
						    uint64_t after);
struct mls_snapshot_use mls_blocks_snapshot_use(const struct mls_blocks *blocks, uint64_t id);
void mls_blocks_get_snapshot_space(const struct mls_blocks *blocks,
				   struct mls_snapshot_space *space);
/*
 * The snapshot that has MLS_SNAPSHOT_REVERTING, or MLS_LIVE. While there is one, none is dropped.
 */
uint64_t mls_blocks_reverting(const struct mls_blocks *blocks);

/* As mls_blocks_commit. -ENOENT; or -ENOSPC if the index has no room for another snapshot. */
int mls_blocks_change_snapshots(struct mls_blocks *blocks,
				const struct mls_snapshot_change *change);
/* Waits until what deleted snapshots held, and all else that is dead, has been found so. */
int mls_blocks_await_release(struct mls_blocks *blocks);
/* NULL if memory is short. Does not wait. */
struct mls_listing *mls_blocks_listing(struct mls_blocks *blocks,
				       const struct mls_listing_params *params);

/*
 * A leaf that was lost between the addresses and the snapshots' keys must not cover new addresses.
 */
int mls_blocks_clear_new_addresses(struct mls_blocks *blocks);

/* The steps of a revert, during which hosts change nothing. */

/* Makes sure that all changes since a snapshot can be listed: 0, -EBADMSG, -ENOENT or an errno. */
int mls_blocks_prepare_revert(struct mls_blocks *blocks, uint64_t id);
/* What a revert copies: the blocks that change, those of them with data, and those it frees first.
 */
struct mls_revert_needs {
	uint64_t changed;
	uint64_t wanted;
	uint64_t freed;
};

/*
 * Returns 0, or -ENOSPC with the blocks that are `missing`, which are none if it is the index that
 * lacks room. On a thin base it takes the storage, and holds it until the second call.
 */
int mls_blocks_reserve_revert(struct mls_blocks *blocks, const struct mls_revert_needs *needs,
			      uint64_t *missing);
void mls_blocks_end_reservation(struct mls_blocks *blocks);
/* Makes the newest snapshot the live content. It copies no data, and may be tried again. */
int mls_blocks_undo_changes(struct mls_blocks *blocks);
/* Has reads of a live block fail. */
int mls_blocks_lose_block(struct mls_blocks *blocks, uint64_t address);

/* Salvage, of a volume that was recovered for it. */

/* Tells of damage that the layer above went past. Does not wait. */
void mls_blocks_note_salvage_damage(struct mls_blocks *blocks, enum mls_salvage_damage damage);
int mls_blocks_salvage(struct mls_blocks *blocks, struct mls_salvage *salvage);

/* The suspects of common/requests.h. Only the last of these calls waits. */

/* How many ranges they make up; and whether so many that they should be dealt with now. */
size_t mls_blocks_count_suspects(const struct mls_blocks *blocks);
bool mls_blocks_has_many_suspects(const struct mls_blocks *blocks);
/* Counts the ranges that the suspects or the list of damage had no room for. */
uint64_t mls_blocks_omitted_damage(const struct mls_blocks *blocks);
/* Makes a suspect of all that is listed as damaged. */
void mls_blocks_suspect_listed(struct mls_blocks *blocks);
/* Ends the suspicion, and with `list` adds the suspects to the list of damage. */
void mls_blocks_end_suspicion(struct mls_blocks *blocks, bool list);
/* Gives up for good those that still fail. -EAGAIN if other damage keeps that from ending. */
int mls_blocks_give_up_suspects(struct mls_blocks *blocks);

/* Data keys. One fiber at a time changes them. */

struct mls_key_count {
	uint32_t count;
	uint32_t limit;
	/*
	 * The current key has encrypted its share; and nearly as much again, which is all it can.
	 */
	bool spent;
	bool nearly_exhausted;
};

struct mls_key_count mls_blocks_count_keys(const struct mls_blocks *blocks);
/* A key is *retiring* while its blocks are to be encrypted anew. None of these four waits. */
uint64_t mls_blocks_under_retiring_keys(const struct mls_blocks *blocks);
bool mls_blocks_has_keys_for(const struct mls_blocks *blocks, enum mls_data_cipher cipher);
bool mls_blocks_has_older_keys(const struct mls_blocks *blocks, uint32_t generation);
void mls_blocks_retire_older_keys(struct mls_blocks *blocks, uint32_t generation);
/* Retires the half of the keys that have the fewest blocks. */
void mls_blocks_retire_least_used_keys(struct mls_blocks *blocks);

/*
 * A change of the current key that must fall in one commit: make room for it in the log; make it
 * current, in the stage before the cut; and afterwards let the old one go.
 */
int mls_blocks_prepare_key(struct mls_blocks *blocks);
int mls_blocks_new_key(struct mls_blocks *blocks, uint32_t generation, enum mls_data_cipher cipher);
void mls_blocks_unpin_keys(struct mls_blocks *blocks);
/* All three, for a change that needs no commit of its own. */
int mls_blocks_replace_key(struct mls_blocks *blocks, uint32_t generation,
			   enum mls_data_cipher cipher);
/* Writes the log of keys anew, without those that are gone. */
int mls_blocks_rewrite_keys(struct mls_blocks *blocks);

#endif
