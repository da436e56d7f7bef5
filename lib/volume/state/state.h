/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The live header, the volume key and the epoch of an open volume, with the layers that they rule.
 * Only this folder changes them. All on the writer thread; calls that return a status wait.
 */

#ifndef MLS_VOLUME_STATE_H
#define MLS_VOLUME_STATE_H

#include "volume/format/header.h"
#include "volume/state/header_copies.h"
#include "volume/state/lineage.h"

/* An empty log whose meta is flags (4), generation (4), log id (8) and rate (4). */
#define MLS_BUCKET_VOLUME_META 5u

/* What a volume remembers besides its data. */
struct mls_volume_meta {
	bool anchored;
	bool rekeying;
	uint32_t key_generation;
	/* That of new data keys. */
	enum mls_data_cipher cipher;
	/* Logs with lower ids were written before the rekey began. */
	uint64_t rekey_log_id;
	uint32_t rekey_rate_mib;
};

/* In secret memory. The first group is set as the layers are built. */
struct mls_volume_state {
	const struct mls_volume_params *params;
	struct mls_disk *disk;
	struct mls_journal *journal;
	struct mls_store *store;
	struct mls_blocks *blocks;
	struct mls_lineage lineage;
	/* One block, fit for I/O. */
	uint8_t *buffer;
	struct mls_header_copies copies;

	struct mls_header header;
	uint8_t header_block[MLS_BLOCK_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
	/* The header that commits name: during a change, the new one. */
	struct mls_header_stamp stamp;

	/* The epoch that a format, a writable open or a rekey is about to begin. */
	struct mls_epoch next_epoch;
	/* The first commit of the lineage's latest epoch, which may be yet to come. */
	uint64_t epoch_first_sync_id;
	/* That of the epoch before it, once this open has begun one. */
	uint64_t earlier_first_sync_id;

	struct mls_volume_meta meta;
	struct mls_log *meta_log;
};

/* Takes a header that was found or made as the live one. Does not wait. */
void mls_state_set_header(struct mls_volume_state *state, const struct mls_header *header,
			  const uint8_t *block, const uint8_t *volume_key);

/* Tells the store which logs the live header lets have parity. Does not wait. */
void mls_state_set_parity_policy(struct mls_volume_state *state);

/* Adds the meta to an empty store, or reads it. Does not wait. 0, -EBADMSG or -ENOMEM. */
int mls_state_open_meta(struct mls_volume_state *state, bool format);
/* Changes it, for the next commit. */
void mls_state_set_meta(struct mls_volume_state *state, struct mls_volume_meta meta);

/* Returns 0, or -EROFS with the reason. Does not wait. */
int mls_state_require_writable(const struct mls_volume_state *state, struct mls_error *error);

#endif
