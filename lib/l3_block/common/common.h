/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What every part of L3 is given: the layers below, the volume's health, and the means by which
 * fibers wait for each other. Only this folder writes the fields. Calls are on the writer thread.
 */

#ifndef MLS_BLOCK_COMMON_H
#define MLS_BLOCK_COMMON_H

#include "l2_index/index.h"
#include "l3_block/common/address.h"
#include "l3_block/common/damage.h"
#include "mls/volume.h"

/* A volume is quiet when hosts have changed nothing for so long. */
#define MLS_QUIET_NS (200 * MLS_MS)

struct mls_common {
	/* Any core may read these. */
	uint8_t uuid[MLS_UUID_SIZE];
	uint32_t block_size;
	enum mls_sync_mode sync_mode;
	bool read_only;
	struct mls_thread *writer;
	struct mls_disk *disk;
	struct mls_store *store;
	/* In blocks, as hosts see it. */
	_Atomic uint64_t size;
	_Atomic enum mls_state state;
	/* Keeps a block from reuse while the writer thread reads it. Tallies hosts' bytes read. */
	struct mls_grace reads;
	/* Keeps a data key current while a core encrypts. Tallies the channels' memory. */
	struct mls_grace writes;
	/*
	 * Rises before any block is freed, so a core can tell that its read may have come too late.
	 */
	_Alignas(MLS_CACHE_LINE) _Atomic uint64_t frees;
	struct mls_index index;

	/* The state lock: held for each change to the index and the store, and for a cut. */
	struct mls_mutex lock;
	struct mls_event progress;
	/* Background work is to end; and then, every fiber. */
	bool winding_down;
	bool stopping;
	/* Wakes every fiber, after a change to `state` or to one of those two. */
	void (*wake_all)(struct mls_common *common);
	uint64_t last_change_ns;
	/* Count records that went to a key which a walk may have passed: any, and a live one. */
	uint64_t shuffles;
	uint64_t live_shuffles;

	/* The list of damage; and blocks that failed once, which a scrub is to try again. */
	struct mls_damage damage;
	struct mls_damage suspects;
	/* Counts and signals additions to the list. */
	uint64_t listings;
	struct mls_event listed;
	uint64_t failed_checks;
	struct mls_error last_error;
	uint64_t next_warning_ns;
};

static inline bool
mls_is_writable(const struct mls_common *common)
{
	return atomic_load_explicit(&common->state, memory_order_relaxed) == MLS_STATE_ONLINE;
}

/* Whether background work should go on. */
static inline bool
mls_is_working(const struct mls_common *common)
{
	return mls_is_writable(common) && !common->winding_down;
}

/*
 * Progress is a step of maintenance, the end of a commit, a change of state, or the end of quiet.
 */
static inline void
mls_signal_progress(struct mls_common *common)
{
	mls_event_signal(&common->progress);
}

static inline void
mls_await_progress(struct mls_common *common)
{
	mls_event_wait(&common->progress);
}

/* When the volume is quiet, unless a host changes something first. */
static inline uint64_t
mls_quiet_from_ns(const struct mls_common *common)
{
	return common->last_change_ns + MLS_QUIET_NS;
}

static inline bool
mls_is_quiet(const struct mls_common *common)
{
	return mls_fiber_now() >= mls_quiet_from_ns(common);
}

/* Notes a host's write or unmap, and returns whether that ended a quiet time. */
static inline bool
mls_note_host_change(struct mls_common *common)
{
	uint64_t quiet_ns = mls_quiet_from_ns(common);

	common->last_change_ns = mls_fiber_now();
	return common->last_change_ns >= quiet_ns;
}

static inline void
mls_note_shuffle(struct mls_common *common, bool to_live)
{
	common->shuffles++;
	common->live_shuffles += to_live;
}

/* To be called before freeing blocks that no look-up can find any more. Waits. */
static inline void
mls_await_readers(struct mls_common *common)
{
	atomic_fetch_add(&common->frees, 1);
	mls_grace_wait(&common->reads);
}

static inline void
mls_resize(struct mls_common *common, uint64_t size)
{
	atomic_store(&common->size, size);
}

/* Tells background work to end; with `stop`, every fiber. */
static inline void
mls_wind_down(struct mls_common *common, bool stop)
{
	common->winding_down = true;
	common->stopping |= stop;
	common->wake_all(common);
}

/* Whether mls_forget_damage may have anything to do. */
static inline bool
mls_knows_damage(const struct mls_common *common)
{
	return common->damage.count > 0 || common->suspects.count > 0;
}

/* These logical blocks have been written, unmapped or found to read. */
static inline void
mls_forget_damage(struct mls_common *common, uint64_t first, uint64_t end)
{
	mls_damage_heal(&common->damage, first, end);
	mls_damage_heal(&common->suspects, first, end);
}

static inline void
mls_count_failed_checks(struct mls_common *common, uint64_t blocks)
{
	common->failed_checks += blocks;
}

static inline void
mls_suspect(struct mls_common *common, uint64_t first, uint64_t end)
{
	mls_damage_add(&common->suspects, first, end);
}

static inline void
mls_list_damage(struct mls_common *common, uint64_t first, uint64_t end)
{
	mls_damage_add(&common->damage, first, end);
	common->listings++;
	mls_event_signal(&common->listed);
}

/* Turns the volume read-only, for a reason that the stats and the log give. Returns `status`. */
int mls_fail(struct mls_common *common, int status, const char *what);
/* The same, because another instance has taken the volume over. */
void mls_fence(struct mls_common *common, const char *why);

/* Notes trouble that the volume gets over. The log gets one line a second at most. */
void mls_warn(struct mls_common *common, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The same for what the operator must not miss: the log always gets the line. */
void mls_announce(struct mls_common *common, enum mls_log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Lists a block that a host failed to read, unless it has a new record by now. Waits. */
int mls_note_damage(struct mls_common *common, mls_lba lba, const struct mls_record *record);

#endif
