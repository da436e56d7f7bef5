/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The journal's state and its blocks, shared by the code that writes and the code that recovers.
 *
 *   0      16        24     28         60      64     66         68        4080  4096
 *   | epoch | sync id | part | previous | parts | used | snapshot | payload | tag |
 *   \---- associated data ---/\------------------ encrypted ----------------/
 *
 * The key is derived from the volume key and the epoch, and the nonce is sync id and part. An epoch
 * is random and writes each commit once, so no nonce comes twice. The payloads of a commit's parts
 * are the header's stamp and then the bytes of the layer above.
 */

#ifndef MLS_JOURNAL_BLOCK_H
#define MLS_JOURNAL_BLOCK_H

#include "crypto/aead.h"
#include "l0_journal/journal.h"

#define MLS_JOURNAL_PAYLOAD 4012u
#define MLS_JOURNAL_STAMP_SIZE (8u + MLS_DIGEST_SIZE)
/* Blocks read or written at once. */
#define MLS_JOURNAL_WINDOW 32u

struct mls_journal_block {
	struct mls_commit_id commit;
	uint32_t part;
	uint32_t parts;
	uint8_t previous[MLS_DIGEST_SIZE];
	bool snapshot;
	uint16_t used;
	uint8_t payload[MLS_JOURNAL_PAYLOAD];
};

/* In secret memory. */
struct mls_journal {
	struct mls_aead aead;
	/* The epoch whose key `aead` holds. */
	uint8_t keyed_epoch[MLS_EPOCH_SIZE];
	bool keyed;

	struct mls_disk *disk;
	struct mls_journal_layout layout;
	uint8_t uuid[MLS_UUID_SIZE];
	uint8_t volume_key[MLS_KEY_SIZE];
	uint8_t epoch[MLS_EPOCH_SIZE];

	struct mls_commit_id last;
	uint8_t last_digest[MLS_DIGEST_SIZE];
	unsigned area;
	uint64_t snapshot_sync_id;
	uint64_t snapshot_blocks;
	/* Live blocks in the area, and those of them that must be in both copies. */
	uint64_t length;
	uint64_t mirrored_length;
	bool needs_snapshot;
	bool failed;
	/* A copy has refused a live block; and the same of the other area, when it was left. */
	bool reduced;
	bool other_area_reduced;
	mls_journal_refusal_fn on_refusal;
	void *refusal_arg;

	/* A window for each copy, in exposed memory. */
	uint8_t *window[2];
};

static inline uint64_t
mls_journal_address(const struct mls_journal_layout *layout, unsigned copy, unsigned area,
		    uint64_t index)
{
	return layout->copy[copy] + area * layout->area_blocks + index;
}

/* How far an area goes, given the size of its snapshot. */
static inline uint64_t
mls_journal_reach(const struct mls_journal *journal, uint64_t snapshot_blocks)
{
	return mls_min(journal->layout.area_blocks,
		       2 * snapshot_blocks + journal->layout.edit_blocks);
}

/*
 * Writes the start of the first window to both copies. Sets `refused`, for each copy, to the mask
 * of the blocks that it would not take.
 */
void mls_journal_write_window(struct mls_journal *journal, const struct mls_journal_layout *layout,
			      unsigned area, uint64_t index, uint32_t count, uint32_t *refused);

/* The highest floor under the journal's key, or sync id 0. Returns 0 or -ENOMEM. */
int mls_journal_read_floor(struct mls_journal *journal, struct mls_commit_id *highest);

/* `raw` is in private memory, for both. Returns 0 or -ENOMEM. */
int mls_journal_seal(struct mls_journal *journal, const struct mls_journal_block *block,
		     uint8_t *raw);

/* Returns 0, -EBADMSG or -ENOMEM. */
int mls_journal_open(struct mls_journal *journal, const uint8_t *raw,
		     struct mls_journal_block *block);

#endif
