/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Opening and closing a volume. Every function here and in admin.h is called on the volume's
 * writer thread, and calls `done` there: once, from a later poll. Whatever such a call is given
 * by pointer must last until then.
 */

#ifndef MLS_VOLUME_H
#define MLS_VOLUME_H

#include "mls/anchor.h"
#include "mls/cache.h"
#include "mls/cipher.h"
#include "mls/device.h"
#include "mls/executor.h"
#include "mls/info.h"
#include "mls/placement.h"
#include "mls/stats.h"
#include "mls/thin.h"

struct mls_slot_info;
struct mls_mirror_params;
struct mls_volume;

#define MLS_DEFAULT_WRITE_BUFFER_MIB 8u
#define MLS_MAX_WRITE_BUFFER_MIB 1024u

enum mls_format_mode {
	MLS_FORMAT_NEVER,
	/* Opens a volume if there is one, and formats a base whose first and last MiB are zero. */
	MLS_FORMAT_IF_BLANK,
	MLS_FORMAT_FORCE,
};

enum mls_sync_mode {
	MLS_SYNC_ORDERED,
	MLS_SYNC_WRITE_THROUGH,
	MLS_SYNC_ATOMIC,
};

/*
 * Sizes that normally follow from the base, for tests that want every mechanism at work on a few
 * MiB. 0 keeps a default. With any tuning the base may be below MLS_MIN_BASE_BYTES.
 */
struct mls_tuning {
	/* Set at format, and kept through growth. */
	uint32_t memtable_entries; /* from 32 */
	uint32_t table_leaves;	   /* from 1 */
	uint32_t level_ratio;	   /* from 2 */
	uint32_t merkle_fanout;	   /* 3 to 85 */
	uint32_t segment_blocks;   /* a power of two, 64 to 4096 */
	uint32_t journal_edits;	   /* blocks of edits between snapshots, from 2 */
	uint32_t lineage_epochs;   /* opens and rekeys that a receipt outlasts, from 4 */
	uint32_t data_keys;	   /* from 8 */
	/* Set at each open. */
	uint32_t cache_pages; /* from 48; replaces cache_mib */
	uint32_t key_blocks;  /* blocks after which a data key retires, from 256 */
};

/* A place where the engine runs and reaches the base. A volume's threads share one executor. */
struct mls_port {
	struct mls_thread *thread;
	struct mls_device_queue *queue;
};

/* Zero it first: 0 and NULL mean the default. All but `key`, `first_slot` and `receipt` serve until
 * close. */
struct mls_volume_params {
	struct mls_device *device;
	struct mls_port writer;
	/* May be the writer's, or left empty for that. */
	struct mls_port compactor;
	const struct mls_key *key;

	enum mls_format_mode format;
	/* Set at format; at open, refused if given and different. All zeroes is no UUID. */
	uint8_t uuid[MLS_UUID_SIZE];
	uint32_t block_size;
	uint32_t spare_percent;

	uint32_t cache_mib;
	enum mls_sync_mode sync_mode;
	bool read_only;
	/* Do not unmap freed segments on the base. */
	bool no_base_unmap;
	bool no_cleaner;
	/* Read back what each flush of the base covers. The compactor then runs on the writer. */
	bool verify_commits;
	/* With read_only: open in spite of damage, for mls/salvage.h. Reads may be stale. */
	bool salvage;

	struct mls_anchor *anchor;
	/* To move to `anchor`: the volume is checked against this one, which is then retired. */
	struct mls_anchor *previous_anchor;
	uint32_t anchor_interval_ms;
	bool accept_rollback;
	const char *receipt;

	const struct mls_tuning *tuning;
	/*
	 * 1 makes a volume of format version 1, which has no parity, or leaves one so. By default a
	 * writable open migrates it to the latest version, for good.
	 */
	uint64_t format_version;
	/* Memory for acknowledged writes that are not yet on the base. */
	uint32_t write_buffer_mib;
	/* Acknowledge a write only when the base has completed it. */
	bool no_write_buffer;
	/* At format: the kind of the slot for `key`, from slot.h. NULL is MLS_SLOT_KEY. */
	const struct mls_slot_info *first_slot;
	/* An enum mls_data_cipher. Set at format; at open, refused if given and different. */
	uint64_t cipher;
	/* In place of cache_mib: a budget that the caches share with those of other volumes. */
	struct mls_cache_budget *cache_budget;
	/* The members, from mirror.h, in place of `device` and the ports' queues. It is copied. */
	const struct mls_mirror_params *mirror;
	/* An enum mls_placement. */
	uint64_t placement;
	/* If the base is thin: the volume then takes little of it, and outlasts a full pool. */
	struct mls_thin_base *thin;
	/* Later releases take new parameters from here, so that the size stays. */
	uint64_t unused[8];
};

/* Checks all that can be checked without the base. Returns 0, -EINVAL, or -ENOTSUP for a cipher
 * that this build lacks. From any thread. */
MLS_API int mls_volume_params_check(const struct mls_volume_params *params,
				    struct mls_error *error);

/*
 * Formats if asked, recovers, and sets `*volume`. A refusal leaves nothing to close, and the base
 * as it was, unless the anchor is filled or goes away during a format: then the new, empty volume
 * stays. `params` itself is copied. Returns -ENOMEM, without calling `done`, if it could not start.
 * Statuses for `done`:
 *
 *   -EINVAL        a bad parameter, or one that disagrees with the volume or the base
 *   -ENODATA       no volume on the base        -EKEYREJECTED  the key opens no slot
 *   -ENOTSUP       unknown version or cipher    -EBADMSG       damage that no copy makes up for
 *   -ESTALE        rollback, fork, expired receipt, or a wrong, missing or empty anchor
 *   -ENXIO         a member of the mirror is missing, or cannot be used
 *   -EHOSTUNREACH  the anchor did not answer    -EIO, -ENOMEM
 */
MLS_API int mls_volume_open(const struct mls_volume_params *params, struct mls_volume **volume,
			    struct mls_error *error, mls_done_fn done, void *arg);

/*
 * Commits what is acknowledged (not in atomic mode), wipes the keys and frees the volume, whatever
 * the status. All channels must be closed. Calls from admin.h that are under way end first.
 */
MLS_API void mls_volume_close(struct mls_volume *volume, mls_done_fn done, void *arg);

MLS_API void mls_volume_get_info(const struct mls_volume *volume, struct mls_info *info);
MLS_API void mls_volume_get_redundancy(const struct mls_volume *volume,
				       struct mls_redundancy *redundancy);
MLS_API void mls_volume_get_stats(const struct mls_volume *volume, struct mls_stats *stats);

#endif
