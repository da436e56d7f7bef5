/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Maintenance: the work that changes the tables of the index. One fiber does all of it
 * (scheduler.c), and every other part asks for it through mls_maintenance_request. All on the
 * writer thread.
 *
 * Work that the base keeps from succeeding changes nothing, and is tried again for as long as it
 * takes. Maintenance is *stalled* meanwhile, so nobody may wait for it without a limit.
 */

#ifndef MLS_BLOCK_MAINTENANCE_H
#define MLS_BLOCK_MAINTENANCE_H

#include "l3_block/commit/commit.h"
#include "l3_block/keys/keys.h"

/* Zero it, and set the pointers of the first group. */
struct mls_maintenance {
	struct mls_common *common;
	struct mls_space *space;
	struct mls_keys *keys;
	struct mls_commit *commit;

	/* The maintenance lock: held for each piece of work, and by whoever must pause it. */
	struct mls_mutex lock;
	struct mls_event wanted;
	struct mls_goal goal;
	/* Find what the memtable's entries overwrote, until the index's count of puts was this. */
	uint64_t find_dead_until;
	/* And merge down the tables that hide dead blocks. */
	bool find_all_dead;
	/* Tickets of those who wait for maintenance to run out of work, or to stall. */
	uint64_t asked;
	uint64_t answered;
	uint64_t refused;
	/* Tries in a row that failed: above 0, it is stalled. */
	unsigned failures;
	/* It has nothing to do. */
	bool resting;
	/* A change has waited since the last try began; and since when a stall holds changes up. */
	bool awaited;
	uint64_t blocking_since_ns;
	/* Its meta is the mark that asks for a rebuild. */
	struct mls_log *rebuild_log;
	/* Counts the damage that calls for a rebuild. */
	uint64_t damage_seen;
	uint64_t rebuilds;
	void (*rebuild_asked)(void *arg);
	void *rebuild_arg;
};

/* Has `asked` called whenever a rebuild is asked for. It must not wait. */
static inline void
mls_maintenance_on_rebuild(struct mls_maintenance *maintenance, void (*asked)(void *arg), void *arg)
{
	maintenance->rebuild_asked = asked;
	maintenance->rebuild_arg = arg;
}

/* Makes the mark for a rebuild in an empty store, or finds it. 0, -EBADMSG or -ENOMEM. */
int mls_maintenance_open(struct mls_maintenance *maintenance, bool format);

/*
 * Returns 0. A request that waits may also end with -EROFS, if the volume has failed or is closing;
 * or, if maintenance stays stalled, with -EAGAIN, which for an erasure is -EIO.
 */
int mls_maintenance_request(struct mls_maintenance *maintenance, struct mls_work work);

/*
 * For a change that needs maintenance to make room or to finish a rebuild: waits for progress, and
 * returns 0. Returns -EIO instead if a stall holds changes up: at once for background work, and
 * after 20 seconds for a host.
 */
int mls_maintenance_await(struct mls_maintenance *maintenance, bool from_host);

/* While this is on, compaction may drop what it cannot read of the suspects' index. Waits. */
void mls_maintenance_give_up_suspects(struct mls_maintenance *maintenance, bool on);

enum mls_work_status mls_maintenance_status(const struct mls_maintenance *maintenance);

/* Tells compaction which slots of the logical table it must keep, even if it cannot read them. */
static inline void
mls_maintenance_need_slots(struct mls_maintenance *maintenance, uint64_t slots)
{
	maintenance->goal.loss.needed_slots = slots;
}

/* Requests MLS_WORK_REBUILD, as a callback for those who find damage. */
void mls_maintenance_damaged(void *maintenance);

/* Writes wait while this holds. */
static inline bool
mls_is_rebuilding(const struct mls_maintenance *maintenance)
{
	return maintenance->rebuild_log->meta[0] != 0;
}

/* Whether MLS_WORK_FIND_DEAD is still under way. */
static inline bool
mls_is_finding_dead(const struct mls_maintenance *maintenance)
{
	const struct mls_index *index = &maintenance->common->index;

	return index->puts <
	       maintenance->find_dead_until + (index->active->count - index->active->settled);
}

/* Under the maintenance lock: one step towards the goal. Returns as mls_index_step. */
int mls_maintenance_step(struct mls_maintenance *maintenance);

#endif
