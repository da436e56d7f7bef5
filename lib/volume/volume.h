/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume: the four layers under one header, with its anchor, and the work of looking after it.
 * All of this is on the writer thread, and calls that return a status wait.
 */

#ifndef MLS_VOLUME_VOLUME_H
#define MLS_VOLUME_VOLUME_H

#include "l3_block/blocks.h"
#include "mls/admin.h"
#include "volume/format/header.h"
#include "volume/state/lineage.h"

/* An empty log with meta struct mls_volume_meta: flags (4), generation (4), log id (8), rate (4).
 */
#define MLS_BUCKET_VOLUME_META 5u

/* What a volume remembers besides its data. */
struct mls_volume_meta {
	bool anchored;
	bool rekeying;
	uint32_t key_generation;
	/* Logs with lower ids were written before the rekey began. */
	uint64_t rekey_log_id;
	uint32_t rekey_rate_mib;
};

struct mls_anchoring {
	/* The id of this open's first epoch. A rekey leaves it as it is. */
	uint8_t owner[MLS_EPOCH_SIZE];
	/* Held for each update. */
	struct mls_mutex updating;
	/* What the anchor was last known to hold. */
	uint8_t record[MLS_ANCHOR_RECORD_SIZE];
	uint64_t sync_id;
	/* Flushes that wait for it; and the commit that flushes which did not wait are in. */
	struct mls_task_list flushes;
	uint64_t owed_sync_id;
	uint64_t updated_ns;
	struct mls_event wanted;
	bool stopping;
	struct mls_fiber_group fibers;
	uint64_t updates;
	uint64_t errors;
};

struct mls_scrub {
	bool running;
	bool stop;
	bool restart;
	uint32_t rate_mib;
	struct mls_event changed;
	uint64_t position;
	uint64_t checked_blocks;
	uint64_t bad_metadata;
	uint64_t completed;
};

/* In secret memory. */
struct mls_volume {
	struct mls_blocks blocks;
	struct mls_volume_params params;
	struct mls_tuning tuning;
	struct mls_disk disk;
	struct mls_disk compactor_disk;
	struct mls_device_queue *readback;
	struct mls_journal *journal;
	struct mls_store store;
	/* How much of the above is set up. */
	bool has_store;
	bool has_blocks;
	/* This open made the volume. */
	bool formatted;

	struct mls_header header;
	uint8_t header_block[MLS_BLOCK_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
	/* One block, fit for I/O. */
	uint8_t *buffer;

	/* The epoch that a format, a writable open or a rekey is about to begin. */
	struct mls_epoch next_epoch;
	/* The first commit of the lineage's latest epoch, which may be yet to come. */
	uint64_t epoch_first_sync_id;
	/* That of the epoch before it, once this open has begun one. */
	uint64_t earlier_first_sync_id;
	struct mls_volume_meta meta;
	struct mls_log *meta_log;
	struct mls_anchoring anchoring;

	/* Held for each call of admin.h, and for any change to the header, keys or lineage. */
	struct mls_mutex admin;
	struct mls_task_list calls;
	struct mls_event called;
	struct mls_event keys_wanted;
	struct mls_scrub scrub;

	/* How an open or a close ends. */
	bool closing;
	struct mls_task ending;
	int status;
	mls_done_fn done;
	void *done_arg;
	struct mls_volume **opened;
	struct mls_error *error;
};

/* mount.c: finds the header and the last commit, or formats; and sets up the layers. */
int mls_volume_mount(struct mls_volume *volume, struct mls_error *error);

/* build.c */
int mls_volume_add_region(struct mls_volume *volume, const struct mls_region *region);
/* Sets up the layers for the header in hand, from the journal's bytes or, if NULL, empty. */
int mls_volume_build(struct mls_volume *volume, const struct mls_encoder *contents,
		     struct mls_error *error);
void mls_volume_save_meta(struct mls_volume *volume);

/* format.c */
int mls_volume_refuse_unless_blank(struct mls_volume *volume, struct mls_error *error);
int mls_volume_format(struct mls_volume *volume, struct mls_error *error);

/* epoch.c: each is about `next_epoch`, which has been drawn. */
/* Makes room for it and its data key, which may take a commit. */
int mls_volume_prepare_epoch(struct mls_volume *volume);
/*
 * Makes the next commit its first, with a data key of its own. No cut may fall until this returns,
 * nor at all after a failure.
 */
int mls_volume_enter_epoch(struct mls_volume *volume);
/* Both of those and the commit, for a volume that does not serve yet. */
int mls_volume_begin_epoch(struct mls_volume *volume);

/* header_io.c */
int mls_volume_write_header(struct mls_volume *volume, uint64_t place, const uint8_t *block);
/* Returns how many copies differ from the header in hand, or an errno. `mend` writes those. */
int mls_volume_check_headers(struct mls_volume *volume, bool mend);

int mls_volume_wipe_retired_journal(struct mls_volume *volume,
				    const struct mls_journal_layout *retired);

/* What a change of header brings with it. */
struct mls_header_change {
	struct mls_header header;
	uint8_t volume_key[MLS_KEY_SIZE];
	/* If not NULL, is called just before the cut, and may change what goes into that commit. */
	int (*before_cut)(struct mls_volume *volume, void *arg);
	void *arg;
};

void mls_header_change_init(struct mls_header_change *change, const struct mls_volume *volume);
int mls_volume_change_header(struct mls_volume *volume, struct mls_header_change *change,
			     struct mls_error *error);

/* receipt.c */
struct mls_mark mls_volume_mark(const struct mls_volume *volume);
int mls_receipt_parse(const char *text, struct mls_mark *mark, struct mls_error *error);
int mls_volume_descends(struct mls_volume *volume, const struct mls_mark *mark, bool from_anchor,
			struct mls_error *error);
int mls_volume_verify_receipt(struct mls_volume *volume, const char *text, struct mls_error *error);

/* takeover.c */
int mls_anchor_before_format(struct mls_volume *volume, struct mls_error *error);
/*
 * Checks the volume against its anchor and, unless it is read-only, takes the anchor over, for
 * which its last commit must be durable.
 */
int mls_anchor_take_over(struct mls_volume *volume, struct mls_error *error);

/* anchoring.c */
void mls_anchoring_flushed(void *volume, struct mls_task_list *flushes);
void mls_anchoring_main(void *volume);
/* Has the anchor brought up to the last commit soon. */
void mls_anchoring_owe(struct mls_volume *volume);
/*
 * Brings the anchor, if there is one, up to the last commit, whatever the interval. Returns 0,
 * -EROFS if the volume is fenced, or -EIO. `error` may be NULL.
 */
int mls_anchoring_update(struct mls_volume *volume, struct mls_error *error);

/* calls.c: queues `run` for the volume's own fiber. `args` are copied. */
struct mls_call_args {
	const void *data;
	const char *name;
	size_t count;
	uint32_t rate_mib;
};

typedef int (*mls_call_fn)(struct mls_volume *volume, const struct mls_call_args *args,
			   struct mls_error *error);

void mls_volume_call(struct mls_volume *volume, struct mls_call *call, mls_call_fn run,
		     struct mls_call_args args);
/* Runs calls until the volume is to close. */
void mls_volume_serve_calls(struct mls_volume *volume);
/* Returns 0, or -EROFS with the reason. Does not wait. */
int mls_volume_require_writable(const struct mls_volume *volume, struct mls_error *error);

/* rekey.c */
void mls_rekey_main(void *volume);
/* Retires data keys if there are more than the limit. Far past it, re-encrypts at once. */
int mls_rekey_shed_keys(struct mls_volume *volume);
/* Returns -EBUSY if a rekey would take a key id that later opens may need. Does not wait. */
int mls_rekey_admit(const struct mls_volume *volume, struct mls_error *error);

#endif
