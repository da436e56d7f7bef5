/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * L1: the log store, a table of logs in numbered buckets that the journal keeps.
 *
 * A change is *applied* when its transaction commits here, and *durable* when a later cut has gone
 * through the journal. A deleted log keeps its chunks while a durable or pending commit names it,
 * or anyone holds a reference. So any number of transactions may pass with no write to the journal,
 * and a crash finds the last cut whole.
 *
 * All on the writer thread. Nothing waits unless it says so.
 */

#ifndef MLS_LOGSTORE_STORE_H
#define MLS_LOGSTORE_STORE_H

#include "base/codec.h"
#include "l1_logstore/appender.h"
#include "l1_logstore/reader.h"

#define MLS_MAX_META (UINT32_C(1) << 16)

/* Which new logs get parity. */
enum mls_parity_policy {
	MLS_PARITY_NONE,
	/* The chunks were counted without it, so it lives on what the logs leave: see ration.c. */
	MLS_PARITY_RATIONED,
	MLS_PARITY_ALL,
};

struct mls_store {
	unsigned fanout;
	enum mls_parity_policy policy;
	/* No new log has more copies: 2 at first, and 1 where parity takes their place. */
	unsigned most_copies;
	struct mls_chunks chunks;
	struct mls_node_cache nodes;

	/* By rising id. */
	struct mls_log **logs;
	size_t log_count;
	size_t log_capacity;
	uint64_t next_id;
	/* The chunks of those logs and of their parity. */
	uint64_t table_blocks;

	/* Since the last cut. */
	LIST_HEAD(, mls_log) changed;
	struct mls_log *deleted;
	/* Deleted before a cut that is not durable yet. */
	struct mls_log *retiring;
	bool cut_pending;
	/* Its ring has a write in flight, and so cannot be given up. */
	struct mls_log *writing_parity;

	/* Some log was flagged as damaged. */
	_Atomic bool damaged;
	/* Set and signalled after that, and when a log of the table is left without parity. */
	bool moves_pending;
	struct mls_event moves_wanted;
	bool room_awaited;
	/* The writer, or NULL if nobody moves logs. */
	struct mls_thread *thread;
	uint64_t repaired_logs;
};

/* Changes that become part of the table together: a log added, or none, and any number deleted. */
struct mls_tx {
	struct mls_log *added;
	struct mls_log **deleted;
	size_t deleted_count;
};

/* Regions are then added to `store->chunks`. Returns 0 or -ENOMEM; destroy it either way. */
int mls_store_init(struct mls_store *store, unsigned fanout, uint32_t cache_pages);
void mls_store_set_policy(struct mls_store *store, enum mls_parity_policy policy,
			  unsigned most_copies);
/* Every other reference must be gone. */
void mls_store_destroy(struct mls_store *store);

/*
 * Makes a log with room for `bytes`, and `meta_len` bytes of meta for the caller to fill. It is in
 * no commit until a transaction adds it; dropping the reference before that undoes it. Returns 0,
 * -ENOSPC or -ENOMEM.
 */
int mls_store_create(struct mls_store *store, uint32_t bucket, unsigned copies, uint64_t bytes,
		     uint32_t meta_len, struct mls_log **log);

/* Gives back the room that a log, not yet added, did not use. It takes no more appends. */
void mls_store_trim(struct mls_log *log);

static inline void
mls_store_want_moves(struct mls_store *store)
{
	store->moves_pending = true;
	mls_event_signal(&store->moves_wanted);
}

/* For whoever moves logs: it is about to look at all that want a move, or at the damaged ones. */
static inline void
mls_store_begin_moves(struct mls_store *store)
{
	store->room_awaited = store->moves_pending = false;
}

static inline void
mls_store_begin_repairs(struct mls_store *store)
{
	store->damaged = false;
}

/* Until the next mls_store_begin_moves, each deletion signals `moves_wanted` too. */
static inline void
mls_store_await_room(struct mls_store *store)
{
	store->room_awaited = true;
}

/* No new log gets an id below this one. */
static inline void
mls_store_skip_ids(struct mls_store *store, uint64_t id)
{
	store->next_id = mls_max(store->next_id, id);
}

/* Whether a log has blocks, or room to grow, and no parity. */
bool mls_log_lacks_parity(const struct mls_log *log);

/* Whether a move would give it parity now. */
bool mls_store_affords_parity(const struct mls_log *log);

struct mls_log *mls_log_get(struct mls_log *log);
/* `log` may be NULL. */
void mls_log_put(struct mls_log *log);

/* Tells the store that a log in its table has grown, or has new meta. */
void mls_store_appended(struct mls_log *log);
void mls_store_meta_changed(struct mls_log *log);

/* Applies all of it, or returns -ENOMEM and none. The store takes references of its own. */
int mls_tx_commit(struct mls_store *store, const struct mls_tx *tx);

/* A transaction of one log added, one deleted, or both. */
int mls_store_replace(struct mls_store *store, struct mls_log *old, struct mls_log *fresh);

/* Adds an empty log that is there for its meta. The table has the only reference. */
int mls_store_add_marker(struct mls_store *store, uint32_t bucket, uint32_t meta_len,
			 struct mls_log **log);

/* The bucket's first log with an id above `after`, or NULL. Ids rise with age, from 1. */
struct mls_log *mls_store_next(const struct mls_store *store, uint32_t bucket, uint64_t after);

/* The log with this id, or NULL; and the least id above one, or UINT64_MAX. */
struct mls_log *mls_store_log(const struct mls_store *store, uint64_t id);
uint64_t mls_store_next_id(const struct mls_store *store, uint64_t after);

bool mls_store_has_changes(const struct mls_store *store);

/* Encodes the changes since the last cut, or the whole table. mls_appender_sync comes first. */
void mls_store_encode_edit(const struct mls_store *store, struct mls_encoder *encoder);
void mls_store_encode_snapshot(const struct mls_store *store, struct mls_encoder *encoder);

/* What was just encoded is on its way to the journal; and then, is durable. */
void mls_store_cut(struct mls_store *store);
void mls_store_durable(struct mls_store *store);

/* Fills an empty store from a snapshot and its edits. Returns 0, -EBADMSG or -ENOMEM. */
int mls_store_recover(struct mls_store *store, const void *bytes, size_t len);

/* Whether the allocator has as taken every log's chunks, and no two logs share one. */
int mls_store_check(const struct mls_store *store);

/* The most that a snapshot needs for a log of `blocks`, besides its meta, tail and extents. */
uint64_t mls_store_snapshot_bytes(unsigned fanout, uint64_t blocks);
#define MLS_EXTENT_BYTES 12u
/* What parity adds to that, besides its extents. */
#define MLS_PARITY_SNAPSHOT_BYTES 23u

/* The most that a snapshot of the table takes, until a log is added. */
uint64_t mls_store_snapshot_size(const struct mls_store *store);

/* The most that parity takes of the chunks, for a log of up to `span` positions. */
uint64_t mls_store_parity_room(bool grows, uint64_t span, uint32_t chunk_blocks);

#endif
