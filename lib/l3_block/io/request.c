/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/request.h"

void *
mls_pool_make(struct mls_channel *channel, struct mls_pool *pool, size_t size, uint32_t blocks,
	      uint8_t **buffer)
{
	void *member = mls_alloc_lines(size);

	if (member && blocks > 0) {
		*buffer = mls_disk_alloc(channel->links.common->disk, blocks);
		if (!*buffer) {
			free(member);
			return NULL;
		}
	}
	if (member) {
		pool->made++;
		mls_count(&channel->writing->tally, size + mls_bytes(blocks));
	}
	return member;
}

static void
end_request(struct mls_task *task)
{
	struct mls_request *request = mls_request_at(task);

	mls_request_put(request, request->item.status);
}

void
mls_request_end_later(struct mls_request *request, int status)
{
	request->item.status = status;
	request->item.task.fn = end_request;
	mls_thread_defer(request->channel->port.thread, &request->item.task);
}

struct mls_request *
mls_request_init(struct mls_channel *channel, struct mls_io *io, struct mls_cursor cursor)
{
	struct mls_request *request = mls_request_of(io);

	request->item.home = channel->port.thread;
	request->item.done = end_request;
	request->item.status = 0;
	request->item.exact = request->item.commit = request->waits = false;
	request->channel = channel;
	request->issued = 0;
	request->cursor = cursor;
	request->pending = 1;
	request->status = 0;
	return request;
}
