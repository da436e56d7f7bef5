/* SPDX-License-Identifier: BSD-3-Clause */

/* Nothing of a frame is acted on before its tag is checked, but its length, which is bounded. */

#include "base/secret.h"
#include "volume/freshness/receipt.h"
#include "volume/snapshot/own_io.h"
#include "volume/snapshot/revert.h"
#include "volume/snapshot/snapshots.h"
#include "volume/stream/stream.h"
#include "volume/stream/target.h"

/* What the next bytes are. */
enum part {
	PART_HEADER,
	PART_LENGTH,
	PART_BODY,
	PART_NONE,
};

/* In secret memory. */
struct mls_receiver {
	struct mls_framing framing;
	uint8_t key[MLS_KEY_SIZE];
	struct mls_admin *admin;
	/* The mark that the stream must have, or zeroes. */
	uint8_t expected[MLS_MARK_SIZE];
	struct mls_beginning beginning;
	struct mls_own_io writes;
	struct mls_data_body data;
	struct mls_stream_info info;

	/* The guard of target.h is set. */
	bool guarded;
	/* Every later call ends as the one that ended the receive. */
	bool ended;
	int status;
	struct mls_error failure;

	const uint8_t *input;
	enum part part;
	size_t wanted;
	/* A part that came in pieces. */
	size_t gathered;
	uint8_t pieces[MLS_MAX_BODY + MLS_TAG_SIZE];
	uint8_t body[MLS_MAX_BODY];
};

/* With no `admin`, it only reads the beginning. */
int
mls_admin_create_receiver(struct mls_admin *admin, const struct mls_receive_params *params,
			  struct mls_receiver **made, struct mls_error *error)
{
	struct mls_receiver *receiver;
	struct mls_mark mark;

	if (params->receipt && mls_receipt_parse(params->receipt, &mark, error) != 0) {
		return -EINVAL;
	}
	receiver = mls_secret_alloc(sizeof(*receiver));
	if (!receiver ||
	    (admin && mls_own_io_open(&receiver->writes, admin->state, MLS_LIVE) != 0)) {
		mls_receiver_destroy(receiver);
		mls_error_set(error, -ENOMEM, "there is too little memory to receive a stream");
		return -ENOMEM;
	}
	receiver->admin = admin;
	receiver->wanted = MLS_STREAM_HEADER_SIZE;
	memcpy(receiver->key, params->key->bytes, MLS_KEY_SIZE);
	if (params->receipt) {
		mls_mark_encode(&mark, receiver->expected);
	}
	*made = receiver;
	return 0;
}

void
mls_receiver_destroy(struct mls_receiver *receiver)
{
	if (receiver) {
		/* The next open would undo whatever a host wrote from here on. */
		if (receiver->admin && receiver->guarded) {
			mls_blocks_fail(receiver->admin->state->blocks, -ECANCELED, "a receive");
		}
		mls_own_io_close(&receiver->writes);
		mls_secret_free(receiver, sizeof(*receiver));
	}
}

void
mls_receiver_get_info(const struct mls_receiver *receiver, struct mls_stream_info *info)
{
	*info = receiver->info;
}

static int
refuse_changed(const struct mls_receiver *receiver, const char *how, struct mls_error *error)
{
	return mls_error_set(error, -EBADMSG,
			     "the stream was changed: what follows byte %" PRIu64 " %s",
			     receiver->info.stream_bytes, how);
}

static int
take_beginning(struct mls_receiver *receiver, size_t len, struct mls_error *error)
{
	const struct mls_snapshot_label *label = &receiver->beginning.label;
	int rc;

	if (!mls_beginning_decode(&receiver->beginning, receiver->body, len)) {
		return refuse_changed(receiver, "is malformed", error);
	}
	mls_stream_info_begin(&receiver->info, &receiver->beginning);
	if (!mls_is_zero(receiver->expected, MLS_MARK_SIZE) &&
	    memcmp(receiver->expected, label->mark, MLS_MARK_SIZE) != 0) {
		return mls_error_set(error, -ESTALE,
				     "the stream is not the one that the receipt names: it is of "
				     "snapshot '%s', whose receipt is %s",
				     label->name, receiver->info.receipt);
	}
	if (!receiver->admin) {
		return 0;
	}
	rc = mls_target_begin(receiver->admin, &receiver->beginning, error);
	receiver->guarded = rc == 0;
	return rc;
}

static int
take_data(struct mls_receiver *receiver, size_t len, struct mls_error *error)
{
	const uint8_t *blocks = mls_data_body_decode(&receiver->data, receiver->body, len,
						     receiver->info.position / MLS_BLOCK_SIZE,
						     receiver->beginning.label.size);
	int rc;

	if (!blocks) {
		return refuse_changed(receiver, "is malformed", error);
	}
	for (uint32_t i = 0; i < receiver->data.count; i++) {
		const struct mls_stretch *stretch = &receiver->data.stretches[i];

		mls_own_io_start(&receiver->writes, stretch->mapped ? MLS_IO_WRITE : MLS_IO_UNMAP,
				 stretch->first, stretch->blocks, blocks);
		blocks += stretch->mapped ? mls_bytes(stretch->blocks) : 0;
	}
	mls_stream_info_add(&receiver->info, &receiver->data);
	rc = mls_own_io_wait(&receiver->writes);
	if (rc == -ENOSPC) {
		return mls_error_set(error, rc,
				     "the target has no room for the stream beside its snapshots; "
				     "delete the oldest, or grow it");
	}
	if (rc != 0 && mls_state_require_writable(receiver->admin->state, error) == 0) {
		mls_error_set(error, rc, "cannot write to the target: %s", strerror(-rc));
	}
	return rc;
}

static int
take_body(struct mls_receiver *receiver, const uint8_t *sealed, struct mls_error *error)
{
	const size_t len = receiver->wanted - MLS_TAG_SIZE;
	const bool first = receiver->framing.frames == 0;

	if (!mls_frame_open(&receiver->framing, sealed, len, receiver->body)) {
		return first ? mls_error_set(error, -EKEYREJECTED,
					     "the stream is under another key, or its start was "
					     "changed")
			     : refuse_changed(receiver,
					      "fails its integrity check, or is out of order",
					      error);
	}
	receiver->part = PART_LENGTH;
	receiver->wanted = MLS_FRAME_LENGTH_SIZE;
	if (first) {
		return take_beginning(receiver, len, error);
	}
	if (len == 1 && receiver->body[0] == MLS_BODY_END) {
		receiver->part = PART_NONE;
		receiver->info.position = receiver->info.size_bytes;
		return 0;
	}
	return take_data(receiver, len, error);
}

static int
take_part(struct mls_receiver *receiver, const uint8_t *bytes, struct mls_error *error)
{
	uint64_t len;
	int rc;

	switch (receiver->part) {
	case PART_HEADER:
		rc = mls_framing_open(&receiver->framing, receiver->key, bytes, error);
		mls_wipe(receiver->key, sizeof(receiver->key));
		receiver->part = PART_LENGTH;
		receiver->wanted = MLS_FRAME_LENGTH_SIZE;
		return rc;
	case PART_LENGTH:
		len = mls_load(bytes, MLS_FRAME_LENGTH_SIZE);
		receiver->part = PART_BODY;
		receiver->wanted = len + MLS_TAG_SIZE;
		return len == 0 || len > MLS_MAX_BODY
			       ? refuse_changed(receiver, "is no frame's length", error)
			       : 0;
	default:
		return take_body(receiver, bytes, error);
	}
}

/* Ends the receive. Unless the status is 0, the target goes back to what it was. */
static int
end(struct mls_receiver *receiver, int status, struct mls_error *error)
{
	struct mls_blocks *blocks = receiver->admin->state->blocks;

	if (receiver->guarded && status != 0) {
		int rc = mls_blocks_writable(blocks) ? mls_revert_resume(receiver->admin) : -EROFS;

		/* The next open does it instead. */
		if (rc != 0) {
			mls_blocks_fail(blocks, rc, "undoing a receive");
		}
	}
	receiver->guarded = false;
	receiver->ended = true;
	receiver->status = status;
	receiver->failure = *error;
	return status;
}

static int
repeat_ending(const struct mls_receiver *receiver, struct mls_error *error)
{
	*error = receiver->failure;
	return receiver->status != 0 ? receiver->status
				     : mls_error_set(error, -EINVAL, "the receive has ended");
}

static int
take_input(struct mls_receiver *receiver, const uint8_t *input, size_t left,
	   struct mls_error *error)
{
	int rc = 0;

	while (left > 0 && rc == 0 && receiver->part != PART_NONE) {
		const size_t wanted = receiver->wanted;
		const size_t taken = mls_min(left, wanted - receiver->gathered);

		if (taken < wanted) {
			memcpy(receiver->pieces + receiver->gathered, input, taken);
		}
		receiver->gathered += taken;
		if (receiver->gathered == wanted) {
			rc = take_part(receiver, taken < wanted ? receiver->pieces : input, error);
			receiver->gathered = 0;
			receiver->info.stream_bytes += wanted;
		}
		input += taken;
		left -= taken;
	}
	if (left > 0 && rc == 0) {
		rc = refuse_changed(receiver, "is past its end; receive one stream at a time",
				    error);
	}
	return rc;
}

static int
feed(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_receiver *receiver = (struct mls_receiver *)args->data;
	int rc;

	if (receiver->ended) {
		return repeat_ending(receiver, error);
	}
	rc = take_input(receiver, receiver->input, args->count, error);
	return rc != 0 ? end(receiver, rc, error) : 0;
}

void
mls_receiver_feed(struct mls_receiver *receiver, const void *data, size_t length,
		  struct mls_call *call)
{
	receiver->input = data;
	mls_admin_call(receiver->admin, call, feed,
		       (struct mls_call_args){.data = receiver, .count = length});
}

static int
refuse_cut(const struct mls_receiver *receiver, struct mls_error *error)
{
	if (receiver->part == PART_HEADER &&
	    !mls_framing_recognises(receiver->pieces, receiver->gathered)) {
		return mls_error_set(error, -ENODATA, "the input is not a stream from `send`");
	}
	return mls_error_set(error, -EBADMSG, "the stream is cut short, after %" PRIu64 " bytes",
			     receiver->info.stream_bytes + receiver->gathered);
}

int
mls_stream_inspect(const struct mls_receive_params *params, const void *start, size_t length,
		   struct mls_stream_info *info, struct mls_error *error)
{
	struct mls_receiver *receiver;
	int rc = mls_admin_create_receiver(NULL, params, &receiver, error);

	if (rc != 0) {
		return rc;
	}
	rc = take_input(receiver, start, mls_min(length, MLS_STREAM_START_SIZE), error);
	if (rc == 0 && receiver->info.size_bytes == 0) {
		rc = length < MLS_STREAM_START_SIZE
			     ? refuse_cut(receiver, error)
			     : refuse_changed(receiver, "is no beginning", error);
	}
	*info = receiver->info;
	mls_receiver_destroy(receiver);
	return rc;
}

static int
take_stream(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_receiver *receiver = (struct mls_receiver *)args->data;
	int rc;

	if (receiver->ended) {
		return repeat_ending(receiver, error);
	}
	rc = receiver->part == PART_NONE ? mls_target_commit(admin, &receiver->beginning, error)
					 : refuse_cut(receiver, error);
	return end(receiver, rc, error) != 0 ? rc : mls_snapshots_anchor(admin, error);
}

void
mls_receiver_finish(struct mls_receiver *receiver, struct mls_call *call)
{
	mls_admin_call(receiver->admin, call, take_stream,
		       (struct mls_call_args){.data = receiver});
}

static int
give_up(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	struct mls_receiver *receiver = (struct mls_receiver *)args->data;
	struct mls_error reason = {"the receive was given up"};

	if (!receiver->ended) {
		end(receiver, -ECANCELED, &reason);
	}
	return mls_state_require_writable(admin->state, error);
}

void
mls_receiver_abort(struct mls_receiver *receiver, struct mls_call *call)
{
	mls_admin_call(receiver->admin, call, give_up, (struct mls_call_args){.data = receiver});
}
