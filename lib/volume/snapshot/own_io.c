/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/snapshot/own_io.h"

int
mls_own_io_open(struct mls_own_io *own, const struct mls_volume_state *state, uint64_t snapshot)
{
	own->commits = state->params->sync_mode == MLS_SYNC_ATOMIC;
	return mls_blocks_open_channel(state->blocks, snapshot, state->params->writer,
				       &own->channel);
}

void
mls_own_io_close(struct mls_own_io *own)
{
	assert(own->pending == 0);
	if (own->channel) {
		mls_channel_close(own->channel);
		own->channel = NULL;
	}
}

static void
request_done(struct mls_io *io, int status)
{
	struct mls_own_io *own = MLS_CONTAINER(io, struct mls_own_request, io)->owner;

	own->status = own->status != 0 ? own->status : status;
	if (--own->pending == 0) {
		mls_event_signal(&own->idle);
	}
}

static void
await_idle(struct mls_own_io *own)
{
	while (own->pending > 0) {
		mls_event_wait(&own->idle);
	}
	own->used = 0;
}

void
mls_own_io_start(struct mls_own_io *own, enum mls_io_type type, uint64_t first, uint64_t blocks,
		 const void *buffer)
{
	struct mls_own_request *request;

	if (own->used == MLS_OWN_REQUESTS || (own->commits && type == MLS_IO_WRITE)) {
		await_idle(own);
	}
	request = &own->requests[own->used++];
	request->owner = own;
	request->iov = (struct iovec){(void *)buffer, mls_bytes(blocks)};
	request->io = (struct mls_io){.type = type,
				      .fua = own->commits,
				      .offset = mls_bytes(first),
				      .length = mls_bytes(blocks),
				      .iov = &request->iov,
				      .iovcnt = 1,
				      .done = request_done};
	own->pending++;
	mls_channel_submit(own->channel, &request->io);
}

int
mls_own_io_wait(struct mls_own_io *own)
{
	int rc;

	await_idle(own);
	rc = own->status;
	own->status = 0;
	return rc;
}
