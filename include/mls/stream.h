/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Streams: a snapshot, or what changed between two, as encrypted and authenticated bytes. The host
 * carries the bytes. volume.h says where these are called and how they end. A sender or a receiver
 * takes one call at a time, and must be destroyed before its volume is closed.
 */

#ifndef MLS_STREAM_H
#define MLS_STREAM_H

#include "mls/snapshot.h"

#define MLS_STREAM_VERSION 1u
#define MLS_STREAM_BUFFER_SIZE (1088u * 1024u)

struct mls_sender;
struct mls_receiver;

struct mls_send_params {
	const char *snapshot;
	/* An older snapshot that the receiver has, or NULL to send everything. */
	const char *from;
	const struct mls_key *key;
	/* Zero. */
	uint64_t unused[4];
};

struct mls_stream_buffer {
	/* MLS_STREAM_BUFFER_SIZE bytes, in trusted memory: they hold plaintext during a call. */
	void *data;
	size_t length;
};

/* What a stream holds, as far as it has got. */
struct mls_stream_info {
	char snapshot[MLS_SNAPSHOT_NAME_SIZE];
	char receipt[MLS_RECEIPT_SIZE];
	bool incremental;
	uint32_t block_size;
	uint64_t stream_bytes;
	uint64_t data_bytes;
	uint64_t unmapped_bytes;
	/* How far it is through the volume, and the volume's size. */
	uint64_t position;
	uint64_t size_bytes;
	uint64_t unused[4];
};

/* Nothing of `params` is kept. Returns 0, -ENOENT, -EINVAL if `from` is not older, or -ENOMEM. */
MLS_API int mls_sender_create(struct mls_volume *volume, const struct mls_send_params *params,
			      struct mls_sender **sender, struct mls_error *error);

/*
 * Fills the buffer with the next bytes; a `length` of 0 is the end. After a failure the stream
 * stays cut short: -ENOENT if one of its snapshots has gone, or as for a read.
 */
MLS_API void mls_sender_next(struct mls_sender *sender, struct mls_stream_buffer *buffer,
			     struct mls_call *call);
MLS_API void mls_sender_get_info(const struct mls_sender *sender, struct mls_stream_info *info);
/* `sender` may be NULL. */
MLS_API void mls_sender_destroy(struct mls_sender *sender);

struct mls_receive_params {
	const struct mls_key *key;
	/* If not NULL, the stream must be of the snapshot that has this receipt. */
	const char *receipt;
	/* Zero. */
	uint64_t unused[4];
};

/*
 * From any thread. Reads what a stream is of from its first bytes, so that a volume can be made for
 * it. Fails as mls_receiver_feed would on those.
 */
#define MLS_STREAM_START_SIZE 241u
MLS_API int mls_stream_inspect(const struct mls_receive_params *params, const void *start,
			       size_t length, struct mls_stream_info *info,
			       struct mls_error *error);

/*
 * No channel may be open from here until the receiver is destroyed. Nothing of `params` is kept.
 * Returns 0, -EINVAL for a receipt that is none, or -ENOMEM.
 */
MLS_API int mls_receiver_create(struct mls_volume *volume, const struct mls_receive_params *params,
				struct mls_receiver **receiver, struct mls_error *error);

/*
 * Takes the next bytes, however many. After a failure of this or of the next call, or a crash
 * before that ends, the volume has the content and the snapshots that it had before.
 *
 *   -ENODATA       it is no stream             -ENOTSUP  it has an unknown version
 *   -EKEYREJECTED  it is under another key     -EBADMSG  it was changed, or is cut short
 *   -ESTALE        it is not the receipt's, is from another volume or out of order, or the target
 *                  has changed since its last snapshot or is not empty
 *   -EINVAL        the target is too small, or has another block size
 *   -ENOSPC        the target cannot hold both its old content and its new
 *   -EIO           the target's index is damaged where the old content would be kept
 *
 * and those of mls_volume_snapshot.
 */
MLS_API void mls_receiver_feed(struct mls_receiver *receiver, const void *data, size_t length,
			       struct mls_call *call);

/* At the end of the input. The volume then has the stream's snapshot, and that is its content. */
MLS_API void mls_receiver_finish(struct mls_receiver *receiver, struct mls_call *call);
/* In place of that, if the input has failed: puts the volume back as it was. */
MLS_API void mls_receiver_abort(struct mls_receiver *receiver, struct mls_call *call);
MLS_API void mls_receiver_get_info(const struct mls_receiver *receiver,
				   struct mls_stream_info *info);
/* With neither of those, the volume turns read-only until the next open. It may be NULL. */
MLS_API void mls_receiver_destroy(struct mls_receiver *receiver);

#endif
