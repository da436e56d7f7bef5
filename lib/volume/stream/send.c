/* SPDX-License-Identifier: BSD-3-Clause */

/* A call lays out a few frames in the host's buffer, reads their blocks there, and seals them. */

#include "base/secret.h"
#include "volume/snapshot/own_io.h"
#include "volume/snapshot/snapshots.h"
#include "volume/stream/frames.h"
#include "volume/stream/stream.h"

#define FRAMES_PER_CALL 4u
/* A run of holes is cut at about this length, so that a call ends in good time. */
#define MOST_HOLES (UINT32_C(1) << 18)

_Static_assert(MLS_STREAM_HEADER_SIZE + MLS_BLOCK_SIZE +
			       FRAMES_PER_CALL * (MLS_MAX_BODY + MLS_FRAME_OVERHEAD) <=
		       MLS_STREAM_BUFFER_SIZE,
	       "room for the header, a beginning, the frames of data and an end");

/* In secret memory. */
struct mls_sender {
	struct mls_framing framing;
	uint8_t key[MLS_KEY_SIZE];
	struct mls_admin *admin;
	uint64_t id;
	struct mls_beginning beginning;
	struct mls_listing *listing;
	struct mls_own_io reads;
	struct mls_data_body data;
	struct mls_stream_info info;

	struct mls_stream_buffer *buffer;
	bool ended;
	int status;
};

int
mls_admin_create_sender(struct mls_admin *admin, const struct mls_send_params *params,
			struct mls_sender **made, struct mls_error *error)
{
	struct mls_blocks *blocks = admin->state->blocks;
	const struct mls_snapshot *snapshot = mls_snapshot_named(blocks, params->snapshot, error);
	const struct mls_snapshot *from =
		snapshot && params->from ? mls_snapshot_named(blocks, params->from, error) : NULL;
	struct mls_sender *sender;

	if (!snapshot || (params->from && !from)) {
		return -ENOENT;
	}
	if (from && from->id >= snapshot->id) {
		return mls_error_set(
			error, -EINVAL,
			"a stream goes from an older snapshot to a newer one, and '%s' is "
			"not older than '%s'",
			params->from, params->snapshot);
	}
	sender = mls_secret_alloc(sizeof(*sender));
	if (sender) {
		sender->listing = mls_blocks_listing(
			blocks, &(struct mls_listing_params){snapshot->id, from != NULL,
							     .other = from ? from->id : MLS_LIVE});
	}
	if (!sender || !sender->listing ||
	    mls_own_io_open(&sender->reads, admin->state, snapshot->id) != 0) {
		mls_sender_destroy(sender);
		return mls_error_set(error, -ENOMEM, "there is too little memory to send a stream");
	}
	sender->admin = admin;
	sender->id = snapshot->id;
	memcpy(sender->key, params->key->bytes, MLS_KEY_SIZE);
	sender->beginning.block_size = admin->state->header.geometry.block_size;
	sender->beginning.label = snapshot->label;
	if (from) {
		memcpy(sender->beginning.from, from->label.mark, sizeof(from->label.mark));
	}
	mls_stream_info_begin(&sender->info, &sender->beginning);
	*made = sender;
	return 0;
}

void
mls_sender_destroy(struct mls_sender *sender)
{
	if (sender) {
		mls_own_io_close(&sender->reads);
		mls_listing_destroy(sender->listing);
		mls_secret_free(sender, sizeof(*sender));
	}
}

void
mls_sender_get_info(const struct mls_sender *sender, struct mls_stream_info *info)
{
	*info = sender->info;
}

/* Returns 1 if there may be more after these, 0 if not, or an errno. */
static int
list_stretches(struct mls_sender *sender)
{
	struct mls_data_body *data = &sender->data;
	uint32_t blocks = 0;
	uint32_t holes = 0;
	int rc = 1;

	data->count = 0;
	while (blocks < MLS_FRAME_BLOCKS && data->count < MLS_FRAME_STRETCHES &&
	       holes < MOST_HOLES) {
		struct mls_stretch *last =
			data->count > 0 ? &data->stretches[data->count - 1] : NULL;
		struct mls_stretch next;

		rc = mls_listing_next(sender->listing, MLS_FRAME_BLOCKS - blocks, &next);
		if (rc <= 0) {
			break;
		}
		*(next.mapped ? &blocks : &holes) += next.blocks;
		if (last && last->mapped == next.mapped &&
		    last->first + last->blocks == next.first) {
			last->blocks += next.blocks;
		} else {
			data->stretches[data->count++] = next;
		}
	}
	return rc;
}

/* Returns the length of the body. */
static size_t
start_reads(struct mls_sender *sender, uint8_t *body)
{
	size_t len = mls_data_body_encode(&sender->data, body);

	for (uint32_t i = 0; i < sender->data.count; i++) {
		const struct mls_stretch *stretch = &sender->data.stretches[i];

		if (stretch->mapped) {
			mls_own_io_start(&sender->reads, MLS_IO_READ, stretch->first,
					 stretch->blocks, body + len);
			len += mls_bytes(stretch->blocks);
		}
	}
	mls_stream_info_add(&sender->info, &sender->data);
	return len;
}

static int
add_frames(struct mls_sender *sender, uint8_t **end)
{
	size_t lengths[FRAMES_PER_CALL + 1];
	uint8_t *frame = *end;
	unsigned count = 0;
	int more = 1;
	int rc;

	while (count < FRAMES_PER_CALL && more > 0) {
		more = list_stretches(sender);
		if (more >= 0 && sender->data.count > 0) {
			lengths[count] = start_reads(sender, frame + MLS_FRAME_LENGTH_SIZE);
			frame += lengths[count++] + MLS_FRAME_OVERHEAD;
		}
	}
	rc = mls_own_io_wait(&sender->reads);
	if (rc != 0 || more < 0) {
		return more < 0 ? more : rc;
	}
	if (more == 0) {
		frame[MLS_FRAME_LENGTH_SIZE] = MLS_BODY_END;
		lengths[count++] = 1;
		sender->ended = true;
		sender->info.position = sender->info.size_bytes;
	}
	for (unsigned i = 0; i < count; i++) {
		*end += mls_frame_seal(&sender->framing, *end, lengths[i]);
		mls_fiber_pause();
	}
	return 0;
}

static int
add_beginning(struct mls_sender *sender, uint8_t **end)
{
	uint8_t *frame = *end + MLS_STREAM_HEADER_SIZE;
	int rc = mls_framing_create(&sender->framing, sender->key, *end);

	mls_wipe(sender->key, sizeof(sender->key));
	if (rc == 0) {
		*end = frame + mls_frame_seal(&sender->framing, frame,
					      mls_beginning_encode(&sender->beginning,
								   frame + MLS_FRAME_LENGTH_SIZE));
	}
	return rc;
}

static int
explain(const struct mls_sender *sender, struct mls_error *error)
{
	if (sender->status == -ENOENT) {
		return mls_error_set(
			error, -ENOENT,
			"the stream is cut short: one of its snapshots was deleted, or "
			"dropped for lack of space");
	}
	return mls_error_set(error, sender->status,
			     "the stream is cut short: snapshot '%s' cannot be read: %s",
			     sender->info.snapshot,
			     sender->status == -EBADMSG ? "a block fails its integrity check"
							: strerror(-sender->status));
}

static int
fill_buffer(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_sender *sender = (struct mls_sender *)args->data;
	uint8_t *const start = sender->buffer->data;
	uint8_t *end = start;
	int rc = sender->status;

	if (rc == 0 && sender->info.stream_bytes == 0) {
		rc = add_beginning(sender, &end);
	}
	if (rc == 0 && !sender->ended) {
		rc = add_frames(sender, &end);
	}
	sender->buffer->length = rc == 0 ? end - start : 0;
	sender->info.stream_bytes += sender->buffer->length;
	if (rc == 0) {
		return 0;
	}
	mls_wipe(start, MLS_STREAM_BUFFER_SIZE);
	sender->status = mls_snapshot_with_id(admin->state->blocks, sender->id) ? rc : -ENOENT;
	return explain(sender, error);
}

void
mls_sender_next(struct mls_sender *sender, struct mls_stream_buffer *buffer, struct mls_call *call)
{
	sender->buffer = buffer;
	mls_admin_call(sender->admin, call, fill_buffer, (struct mls_call_args){.data = sender});
}
