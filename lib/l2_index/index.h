/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * L2: the index, a log-structured merge tree with three column families and one WAL.
 *
 * Puts go to the WAL and the active memtable. A *checkpoint* freezes that memtable, starts a new
 * one with a new WAL, merges a run into the top level of each family, and deletes the old WAL.
 *
 * Any core may look up. All else is for fibers of the writer thread, and one of them, the
 * maintenance fiber, makes every call that changes the tables. Each change to the store and the WAL
 * is made under `lock`, so whoever holds that lock sees a state that may be committed.
 */

#ifndef MLS_INDEX_INDEX_H
#define MLS_INDEX_INDEX_H

#include "l2_index/plan.h"
#include "l2_index/wal.h"

/* The layer above. Calls that return a status may wait. */
struct mls_index_client {
	/* Gets ready for `report` of the same blocks, which no new reader can find. */
	int (*prepare)(void *arg, const uint64_t *block_refs, size_t count);
	/* These puts are superseded. Under the lock. */
	int (*report)(void *arg, const uint64_t *block_refs, size_t count);
	/* A checkpoint begins: the words that changed, and a note unless NULL. Under the lock. */
	int (*freeze)(void *arg, struct mls_run *words, struct mls_encoder *note);
	/* Records were lost, so some dead blocks will never be reported. Under the lock. */
	void (*damaged)(void *arg);
	/* A change failed halfway, so nothing more may be committed. Under the lock. */
	void (*broken)(void *arg, int status);
	/* The store is full, after so many tries: returns 0 when it is worth another. */
	int (*make_room)(void *arg, unsigned tries);
	void *arg;
};

struct mls_index_params {
	struct mls_store *store;
	struct mls_mutex *lock;
	struct mls_disk *disk;
	struct mls_thread *compactor;
	struct mls_disk *compactor_disk;
	struct mls_index_shape shape;
	uint32_t cache_pages;
	struct mls_index_client client;
};

/* All that a look-up reads. */
struct mls_view {
	const struct mls_memtable *active;
	const struct mls_memtable *frozen;
	/* The tables have the frozen memtable's keys below this one. */
	uint64_t frozen_first;
	const struct mls_version *version;
};

/* Readers that no fiber is using. */
struct mls_reader_pool {
	struct mls_reader *idle[32];
	unsigned count;
	uint32_t window;
};

struct mls_index {
	_Atomic(const struct mls_view *) view;
	struct mls_view views[2];
	/* Keeps the view, and all that it leads to, for other cores. */
	struct mls_grace grace;
	struct mls_cache cache;

	struct mls_index_params params;
	struct mls_tree trees[MLS_FAMILIES];
	struct mls_memtable *active;
	struct mls_memtable *frozen;
	struct mls_memtable *spare;
	struct mls_log *wal;
	struct mls_log *frozen_wal;
	bool frozen_sorted;
	struct mls_appender *wal_appender;
	/* Room in the WAL that the maintenance fiber's work in hand will need. */
	uint64_t wal_promised;
	/* And room for a put that is waiting in mid-append. */
	uint64_t wal_putting;
	/* Dead blocks that the index has let go of, and the client does not know of yet. */
	uint64_t reporting;

	struct mls_reader_pool point_readers;
	struct mls_reader_pool stream_readers;
	struct mls_grace_reader *scan_section;
	/* The maintenance fiber's. */
	struct mls_job *job;
	uint64_t *block_refs;

	uint64_t puts;
	/* The backlog has had room for this many, which a step does not take back. */
	uint64_t puts_allowed;
	uint64_t checkpoints;
	uint64_t cache_misses;
	uint64_t found_by_lookup;
	uint64_t found_by_compaction;
};

/* Opens the tables, if the store has any. 0, -EBADMSG or -ENOMEM; destroy it either way. */
int mls_index_init(struct mls_index *index, const struct mls_index_params *params);
void mls_index_destroy(struct mls_index *index);

/* Starts the first WAL of an empty store. Waits. */
int mls_index_format(struct mls_index *index);

/*
 * Replays the WALs, calling the client's `freeze` between two. Waits. After -EBADMSG the index
 * holds what came before the damage, and is good for reading only.
 */
int mls_index_recover(struct mls_index *index, const struct mls_replay *replay);

/* As mls_store_create, but waits while the client makes room. Not under the lock. */
int mls_index_await_log(struct mls_index *index, uint32_t bucket, unsigned copies, uint64_t bytes,
			uint32_t meta_len, struct mls_log **log);

/* After growth. The maintenance fiber calls it. */
void mls_index_reshape(struct mls_index *index, const struct mls_index_shape *shape);

/* How many records may be put now. It grows more slowly as compaction falls behind. */
uint32_t mls_index_room(const struct mls_index *index);

/* Under the lock, within the room. Waits; after a failure nothing more may be committed. */
int mls_index_put(struct mls_index *index, const struct mls_record *records, uint32_t count);

/* Writes the WAL's whole blocks and the logs' parity, as a cut needs. Under the lock. Waits. */
int mls_index_sync(struct mls_index *index);

/* At most this many superseded puts are not reported yet. */
uint64_t mls_index_unsettled(const struct mls_index *index);

/* Whether the memtable or its WAL is so full that the maintenance fiber should take a step. */
bool mls_index_wants_checkpoint(const struct mls_index *index);

/*
 * For the maintenance fiber. They wait, and return 1 after work, 0 if there is none, or an errno.
 */

/* Takes one step of compaction, of a checkpoint, or towards the goal. */
int mls_index_step(struct mls_index *index, struct mls_goal *goal);

/* Finds and reports the blocks that the memtable's next entries overwrote, ahead of compaction. */
int mls_index_find_dead(struct mls_index *index);

/* With no checkpoint under way: deletes a family's tables; gives it a run, for steps to merge. */
int mls_index_clear(struct mls_index *index, enum mls_family family);
void mls_index_ingest(struct mls_index *index, enum mls_family family, struct mls_run *run);

/* Has the maintenance fiber write anew the table that this log holds. */
void mls_index_want_rewrite(struct mls_index *index, const struct mls_log *log);

size_t mls_index_memory(const struct mls_index *index);

#endif
