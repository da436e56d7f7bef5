/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * L3: the block device. Cores encrypt and decrypt through channels; the rest is fibers of the
 * writer thread:
 *
 *   placer     gives each batch its blocks, and starts their writes        place.c
 *   applier    indexes written batches and unmaps, in the one order       order.c, unmap.c
 *   committer  cuts that order, and takes the cut through the journal     commit.c
 *   keeper     compacts, finds dead blocks, rebuilds what damage took     keeper.c, rebuild.c
 *   cleaner    makes whole free segments, and unmaps them on the base     cleaner.c
 *   loaders    look up what the cache could not answer                    chore.c
 *
 * The locks are between those fibers, and are taken in the order `keeping`, `commit.lock`, `lock`.
 */

#ifndef MLS_BLOCK_BLOCKS_H
#define MLS_BLOCK_BLOCKS_H

#include "l0_journal/journal.h"
#include "l3_block/common/damage.h"
#include "l3_block/common/item.h"
#include "l3_block/keys/keys.h"
#include "l3_block/space/space.h"

/* An empty log, whose meta (1) says that the validity and reverse tables are to be rebuilt. */
#define MLS_BUCKET_REBUILD 3u

/* A volume is quiet when hosts have changed nothing for so long. */
#define MLS_QUIET_NS (200 * MLS_MS)

#define MLS_MAX_LOADERS 32u

struct mls_blocks_params {
	uint8_t uuid[MLS_UUID_SIZE];
	uint32_t block_size;
	enum mls_sync_mode sync_mode;
	bool read_only;
	bool salvage;
	bool unmap_base;
	bool clean;
	/* Every write must go through the writer's queue. */
	bool one_queue;

	struct mls_thread *writer;
	struct mls_journal *journal;
	/* The store, the disks and the shape; the lock and the client are filled in here. */
	struct mls_index_params index;
	uint32_t key_limit;
	uint64_t key_blocks;

	/* Takes over flushes whose commit is durable, to end them. */
	void (*flushed)(void *arg, struct mls_task_list *flushes);
	/* The keys need attention, or the volume has failed. */
	void (*alert)(void *arg);
	void *arg;
};

struct mls_order {
	struct mls_task_list items;
	/* The first of them that the placer has not dealt with. */
	struct mls_item *unplaced;
	struct mls_event to_place;
	struct mls_event to_apply;
	/* The placer has no blocks. */
	bool starved;
	/* Atomic mode: changes were applied after a waiting flush, so the cut awaits the next. */
	bool between_flushes;
	uint64_t last_change_ns;
	/* Records that unmaps looked at in vain since the last range delete. */
	uint64_t wasted;
};

struct mls_commit {
	/* Held from a cut until its commit has ended. */
	struct mls_mutex lock;
	struct mls_event wanted;
	struct mls_header_stamp stamp;
	struct mls_encoder bytes;
	bool snapshot;
	bool running;
	/* Hosts' changes since the last cut, and in the commit under way. */
	bool unflushed;
	bool flushing;
	/* When the next commit is due with no flush, or 0. */
	uint64_t due_ns;
	uint64_t last_ns;
	/* Flushes for the next cut, and for the commit under way. */
	struct mls_task_list waiting;
	struct mls_task_list covered;
	/* Blocks moved since the last cut. */
	uint64_t moved;
};

struct mls_maintenance {
	struct mls_event wanted;
	struct mls_goal goal;
	/* Settle the memtable until the index's count of puts was this. */
	uint64_t settle_until;
	/* Merge down what is unsettled in the tables. */
	bool reclaim;
	/* Tickets of those who wait for the maintenance fiber to run out of work. */
	uint64_t asked;
	uint64_t answered;
	struct mls_log *rebuild_log;
	/* Counts the damage that calls for a rebuild. */
	uint64_t damage_seen;
	/* Tries at the rebuild under way. */
	uint64_t rebuild_tries;
};

struct mls_writer_jobs {
	struct mls_task_list queue;
	unsigned loaders;
	struct mls_fiber *idle[MLS_MAX_LOADERS];
	unsigned idle_count;
};

struct mls_blocks_counters {
	uint64_t host_blocks;
	uint64_t unmapped_blocks;
	uint64_t flushes;
	uint64_t commits;
	uint64_t snapshots;
	uint64_t space_waits;
	uint64_t index_waits;
	uint64_t range_deletes;
	uint64_t rebuilds;
	uint64_t replayed;
	uint64_t cleaned_segments;
	uint64_t moved_blocks;
	uint64_t failed_checks;
};

struct mls_blocks {
	/* What cores read. */
	struct mls_blocks_params params;
	_Atomic uint64_t size;
	_Atomic enum mls_state state;
	/* Keeps a block from reuse while a read may hold its address. Tallies the bytes read. */
	struct mls_grace reads;
	/* Keeps a data key while a batch under it is on its way. Tallies the channels' memory. */
	struct mls_grace writes;
	struct mls_keys keys;
	struct mls_index index;
	struct mls_space space;

	struct mls_disk *disk;
	struct mls_store *store;
	/* Held for each change to the index and the store, and for a cut. */
	struct mls_mutex lock;
	/* Held by the maintenance fiber for each piece of its work. */
	struct mls_mutex keeping;
	/* Signalled after work of the maintenance fiber, the end of a commit, or a change of state.
	 */
	struct mls_event progress;
	struct mls_event cleaner_wanted;
	/* An unmap on the base is under way, or hosts' unmaps have asked for one. */
	bool unmapping_base;
	bool host_unmapped;
	struct mls_order order;
	struct mls_commit commit;
	struct mls_maintenance maintenance;
	struct mls_writer_jobs jobs;
	struct mls_fiber_group fibers;
	struct mls_fiber_group background;
	bool winding_down;
	bool stopping;

	struct mls_damage damage;
	struct mls_blocks_counters counters;
	struct mls_error last_error;
	uint64_t next_warning_ns;
};

/* `blocks` is zeroed. Regions are then added to its space. Destroy it whatever this returns. */
int mls_blocks_init(struct mls_blocks *blocks, const struct mls_blocks_params *params);
void mls_blocks_destroy(struct mls_blocks *blocks);

/* One of these two comes next. They wait; a failure of recovery is explained in `error`. */
int mls_blocks_format(struct mls_blocks *blocks);
int mls_blocks_recover(struct mls_blocks *blocks, struct mls_error *error);

/* Starts the fibers. 0 or -ENOMEM; mls_blocks_stop is due either way. */
int mls_blocks_start(struct mls_blocks *blocks);
/* Tells background work to end. Its writes are still served. */
void mls_blocks_wind_down(struct mls_blocks *blocks);
/* Waits for every fiber to end. Nothing may be submitted any more. */
void mls_blocks_stop(struct mls_blocks *blocks);

static inline bool
mls_blocks_writable(const struct mls_blocks *blocks)
{
	return atomic_load_explicit(&blocks->state, memory_order_relaxed) == MLS_STATE_ONLINE;
}

/* Whether background work should go on. */
static inline bool
mls_blocks_working(const struct mls_blocks *blocks)
{
	return mls_blocks_writable(blocks) && !blocks->winding_down;
}

static inline bool
mls_blocks_atomic(const struct mls_blocks *blocks)
{
	return blocks->params.sync_mode == MLS_SYNC_ATOMIC;
}

static inline uint64_t
mls_blocks_spare(const struct mls_blocks *blocks)
{
	return blocks->space.segments.total_blocks - blocks->size;
}

/* Turns the volume read-only, for a reason that the stats and the log give. Returns `status`. */
int mls_blocks_fail(struct mls_blocks *blocks, int status, const char *what);
void mls_blocks_fence(struct mls_blocks *blocks, const char *why);

/* Notes trouble that the volume gets over. The log gets one line a second at most. */
void mls_blocks_warn(struct mls_blocks *blocks, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Lists the range of an unreadable record, unless the address has a new one by now. Waits. */
int mls_blocks_note_damage(struct mls_blocks *blocks, mls_lba lba, const struct mls_record *record);

/*
 * A change of data key, in three stages that wait: make room for it in the log; make it current,
 * under `lock`; let the old one go once no write under it is on its way. One fiber at a time.
 */
int mls_blocks_prepare_key(struct mls_blocks *blocks);
int mls_blocks_new_key(struct mls_blocks *blocks, uint32_t generation);
void mls_blocks_unpin_keys(struct mls_blocks *blocks);

/* Writes the log of keys anew, without those that are gone. Waits. */
int mls_blocks_rewrite_keys(struct mls_blocks *blocks);

#endif
