/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Looking after an open volume, while it serves. volume.h says where these are called and how
 * they end. Calls that take `done` run one after another.
 *
 * A change of keys or size is atomic across a crash. It needs a commit, so in atomic mode it fails
 * with -EBUSY while writes are unflushed.
 */

#ifndef MLS_ADMIN_H
#define MLS_ADMIN_H

#include "mls/volume.h"

/* Room for a receipt and its final NUL. */
#define MLS_RECEIPT_SIZE 96u
/* How many damaged ranges a volume lists at most. The stats say how many it knows of. */
#define MLS_DAMAGE_RANGES 1024u

/* Who to tell when a call ends. The caller owns it; `error` is set when the status is not 0. */
struct mls_call {
	mls_done_fn done;
	void *arg;
	struct mls_error error;
	/* The engine's, while it has the call. Needs no initialising. */
	uint64_t engine[12];
};

/* Names the last durable commit. */
MLS_API void mls_volume_get_receipt(const struct mls_volume *volume, char *receipt);

/* 0 if the volume descends from the receipt; else -ESTALE, or -EINVAL if it is no receipt. */
MLS_API void mls_volume_check_receipt(struct mls_volume *volume, const char *receipt,
				      struct mls_call *call);

/* -EEXIST if the key has a slot; -ENOSPC if none is free. */
MLS_API void mls_volume_add_key(struct mls_volume *volume, const struct mls_key *key,
				struct mls_call *call);

/*
 * Clears the slot that `key` opens or, if that is NULL, the one labelled `name`: a key may be lost.
 * -ENOKEY if there is none; -EPERM for the last.
 */
MLS_API void mls_volume_remove_key(struct mls_volume *volume, const struct mls_key *key,
				   const char *name, struct mls_call *call);

/* Whether `key` opens a slot now. */
MLS_API bool mls_volume_has_key(const struct mls_volume *volume, const struct mls_key *key);

/*
 * Replaces the volume key, ends, and goes on to re-encrypt everything in the background, also
 * after the next open, at `rate_mib` per second at most (0: no limit). Each slot must be opened by
 * one of `keys`, or the call fails with -ENOKEY and names the slot; other keys are ignored.
 *
 * The old volume key cannot forge a history that passes a receipt taken after the call, nor one
 * that passes the anchor, which the call updates whatever its interval. It can forge a block until
 * that is re-encrypted. -EHOSTUNREACH if the anchor does not answer: the message says whether the
 * key was replaced, and it is safe to call again. -EBUSY while too many data keys await retirement.
 *
 * A block that cannot be read keeps its old key, and the rekey waits for it: see `rekey_status`.
 */
MLS_API void mls_volume_rekey(struct mls_volume *volume, const struct mls_key *keys, size_t count,
			      uint32_t rate_mib, struct mls_call *call);

/*
 * The same, and changes the cipher, unless that is MLS_CIPHER_UNSPECIFIED. New writes take it at
 * once, and other blocks as they are re-encrypted. -ENOTSUP if this build lacks it; -EINVAL if the
 * volume's format version does.
 */
MLS_API void mls_volume_rekey_to(struct mls_volume *volume, const struct mls_key *keys,
				 size_t count, uint32_t rate_mib, enum mls_data_cipher cipher,
				 struct mls_call *call);

/* Takes up the device's present size. Succeeds, and changes nothing, if that has not changed. */
MLS_API void mls_volume_grow(struct mls_volume *volume, struct mls_call *call);

/*
 * Starts checking all live data and metadata in the background, or changes the rate of the scrub
 * under way. Unless the volume is read-only, bad metadata is written anew. The stats give progress,
 * and `scrub_status` the outcome. While the base misreads even the header, the scrub waits.
 */
MLS_API void mls_volume_scrub_start(struct mls_volume *volume, uint32_t rate_mib);
MLS_API void mls_volume_scrub_stop(struct mls_volume *volume);

/*
 * Copies out the first of the logical ranges found unreadable since open, in order; returns how
 * many. A range leaves the list when it is written, unmapped, or found to read again.
 */
MLS_API size_t mls_volume_get_damage(const struct mls_volume *volume, struct mls_range *ranges,
				     size_t max);

/*
 * Gives up for good the listed ranges that still fail to read, and nothing else. Compaction and a
 * rekey that waited for them then go on. The ranges fail until they are written or unmapped.
 *
 * -EBUSY during a scrub, and -EIO if the base misreads the header too: nothing is given up then.
 * -EAGAIN if compaction is held up by damage that was not listed.
 */
MLS_API void mls_volume_accept_loss(struct mls_volume *volume, struct mls_call *call);

/*
 * Proves that the logical, reverse and validity tables, the counts of the data keys and the chunk
 * allocator agree, or fails with -EBADMSG and says where not. A volume that has failed may give
 * -EROFS instead. Reads no data; writes wait meanwhile.
 */
MLS_API void mls_volume_check(struct mls_volume *volume, struct mls_call *call);

struct mls_mapped_query {
	/* Where to start. Set to where to go on, which is the volume's size at the end. */
	uint64_t offset;
	struct mls_range *ranges;
	size_t max;
	/* Set to the number of ranges given, which may be 0 before the end. */
	size_t count;
};

/* Lists, in order, the next ranges that are not holes. Damaged ones are among them. */
MLS_API void mls_volume_list_mapped(struct mls_volume *volume, struct mls_mapped_query *query,
				    struct mls_call *call);

#endif
