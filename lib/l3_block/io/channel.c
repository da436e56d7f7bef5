/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/channel.h"

#include "base/secret.h"

static void
dispatch(struct mls_task *task)
{
	struct mls_channel *channel = MLS_CONTAINER(task, struct mls_channel, dispatch);

	channel->dispatch_queued = false;
	if (channel->closed) {
		mls_secret_free(channel, sizeof(*channel));
		return;
	}
	mls_splits_dispatch(channel);
	mls_changes_dispatch(channel);
	mls_changes_seal(channel);
	channel->sent_blocks = 0;
	mls_reads_dispatch(channel);
}

static void
part(struct mls_channel *channel)
{
	if (channel->writing) {
		atomic_store(&channel->writing->tally, 0);
	}
	mls_grace_part(channel->looking);
	mls_grace_part(channel->reading);
	mls_grace_part(channel->writing);
}

int
mls_channel_create(struct mls_blocks *blocks, struct mls_port port, struct mls_channel **channel)
{
	struct mls_channel *made = mls_secret_alloc(sizeof(*made));

	if (!made) {
		return -ENOMEM;
	}
	made->blocks = blocks;
	made->port = port;
	made->dispatch.fn = dispatch;
	mls_cipher_init(&made->cipher, &blocks->keys, blocks->params.uuid);
	made->looking = mls_grace_join(&blocks->index.grace);
	made->reading = mls_grace_join(&blocks->reads);
	made->writing = mls_grace_join(&blocks->writes);
	if (!made->looking || !made->reading || !made->writing) {
		part(made);
		mls_secret_free(made, sizeof(*made));
		return -ENOMEM;
	}
	mls_count(&made->writing->tally, sizeof(*made));
	*channel = made;
	return 0;
}

/* The channel itself outlasts whichever of its functions called the host. */
void
mls_channel_close(struct mls_channel *channel)
{
	assert(!channel->reads.head && !channel->changes.head && !channel->open);
	mls_reads_free(channel);
	mls_changes_free(channel);
	mls_splits_free(channel);
	part(channel);
	mls_wipe(&channel->cipher, sizeof(channel->cipher));
	channel->closed = true;
	mls_channel_kick(channel);
}

void *
mls_pool_make(struct mls_channel *channel, struct mls_pool *pool, size_t size, uint32_t blocks,
	      uint8_t **buffer)
{
	void *member = mls_alloc_lines(size);

	if (member && blocks > 0) {
		*buffer = mls_disk_alloc(channel->blocks->disk, blocks);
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

static struct mls_request *
init_request(struct mls_channel *channel, struct mls_io *io, struct mls_cursor cursor)
{
	struct mls_request *request = mls_request_of(io);

	request->item.blocks = channel->blocks;
	request->item.home = channel->port.thread;
	request->item.done = end_request;
	request->item.cancelled = false;
	request->channel = channel;
	request->issued = 0;
	request->cursor = cursor;
	request->pending = 1;
	request->status = 0;
	return request;
}

void
mls_request_start(struct mls_channel *channel, struct mls_io *io, struct mls_cursor cursor,
		  struct mls_record *witness, bool commits)
{
	struct mls_request *request = init_request(channel, io, cursor);

	request->witness = witness;
	request->commits = commits;
	if (io->type == MLS_IO_READ) {
		mls_task_list_push(&channel->reads, &request->item.task);
	} else {
		mls_task_list_push(&channel->changes, &request->item.task);
		/* At once, while the host's data is still in the processor's cache. */
		mls_changes_dispatch(channel);
	}
	mls_channel_kick(channel);
}

static bool
buffer_is_enough(const struct mls_io *io)
{
	uint64_t total = 0;

	for (int i = 0; i < io->iovcnt && total < io->length; i++) {
		total += io->iov[i].iov_len;
	}
	return total >= io->length;
}

/* Returns 0 if the request is to be started, 1 if it asks for nothing, or an errno. */
static int
check(const struct mls_blocks *blocks, const struct mls_io *io)
{
	uint64_t size = mls_bytes(atomic_load_explicit(&blocks->size, memory_order_acquire));

	if (io->type == MLS_IO_FLUSH) {
		return blocks->params.read_only;
	}
	if (io->type > MLS_IO_FLUSH || io->offset > size || io->length > size - io->offset ||
	    ((io->offset | io->length) & (blocks->params.block_size - 1)) != 0 ||
	    (io->type != MLS_IO_UNMAP && !buffer_is_enough(io))) {
		return -EINVAL;
	}
	if (io->type != MLS_IO_READ && !mls_blocks_writable(blocks)) {
		return -EROFS;
	}
	return io->length == 0;
}

void
mls_channel_submit(struct mls_channel *channel, struct mls_io *io)
{
	const struct mls_cursor start = {io->iov, 0};
	bool changes = io->type == MLS_IO_WRITE || io->type == MLS_IO_UNMAP;
	bool commits =
		changes && (io->fua || channel->blocks->params.sync_mode == MLS_SYNC_WRITE_THROUGH);
	int rc = check(channel->blocks, io);

	if (rc != 0) {
		mls_request_end_later(init_request(channel, io, start), rc < 0 ? rc : 0);
	} else if (changes && (io->offset | io->length) % MLS_BLOCK_SIZE != 0) {
		init_request(channel, io, start)->commits = commits;
		mls_task_list_push(&channel->unaligned, &mls_request_of(io)->item.task);
		mls_channel_kick(channel);
	} else {
		mls_request_start(channel, io, start, NULL, commits);
	}
}
