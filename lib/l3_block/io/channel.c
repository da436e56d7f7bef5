/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/channel.h"

#include "base/secret.h"
#include "l3_block/io/read.h"
#include "l3_block/io/split.h"
#include "l3_block/io/write.h"
#include "l3_block/io/seek.h"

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
	mls_reads_dispatch(channel);
	mls_changes_dispatch(channel);
}

static void
forget_keys(struct mls_task *task)
{
	mls_cipher_forget(&MLS_CONTAINER(task, struct mls_channel, forget_keys.task)->cipher);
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
mls_channel_create(const struct mls_channel_links *links, struct mls_port port,
		   struct mls_channel **channel)
{
	struct mls_channel *made = mls_secret_alloc(sizeof(*made));

	if (!made) {
		return -ENOMEM;
	}
	made->links = *links;
	made->port = port;
	made->dispatch.fn = dispatch;
	made->forget_keys.task.fn = forget_keys;
	mls_cipher_init(&made->cipher, links->keys, links->common->uuid);
	made->looking = mls_grace_join(&links->common->index.grace);
	made->reading = mls_grace_join(&links->common->reads);
	made->writing = mls_grace_join(&links->common->writes);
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
	assert(!channel->reads.head && !channel->changes.head && !channel->awaits_room);
	mls_timer_cancel(channel->port.thread, &channel->forget_keys);
	mls_reads_free(channel);
	mls_splits_free(channel);
	part(channel);
	mls_wipe(&channel->cipher, sizeof(channel->cipher));
	channel->closed = true;
	mls_channel_wake(channel);
}

void
mls_channel_cancel(struct mls_channel *channel)
{
	channel->cancelled = true;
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

static bool
is_seek(const struct mls_io *io)
{
	return io->type == MLS_IO_SEEK_DATA || io->type == MLS_IO_SEEK_HOLE;
}

/* Returns 0 if the request is to be started, 1 if it asks for nothing, or an errno. */
static int
check(const struct mls_channel_links *links, const struct mls_io *io)
{
	const struct mls_common *common = links->common;
	uint64_t size = mls_bytes(atomic_load_explicit(&common->size, memory_order_acquire));

	if (io->type == MLS_IO_FLUSH) {
		return common->read_only || links->snapshot != MLS_LIVE;
	}
	if (is_seek(io)) {
		return io->offset > size || io->offset % common->block_size != 0 ? -EINVAL : 0;
	}
	if (io->type > MLS_IO_FLUSH || io->offset > size || io->length > size - io->offset ||
	    ((io->offset | io->length) & (common->block_size - 1)) != 0 ||
	    (io->type != MLS_IO_UNMAP && !buffer_is_enough(io))) {
		return -EINVAL;
	}
	if (io->type != MLS_IO_READ && (!mls_is_writable(common) || links->snapshot != MLS_LIVE)) {
		return -EROFS;
	}
	return io->length == 0;
}

void
mls_channel_submit(struct mls_channel *channel, struct mls_io *io)
{
	struct mls_request *request =
		mls_request_init(channel, io, (struct mls_cursor){io->iov, 0});
	bool changes = io->type == MLS_IO_WRITE || io->type == MLS_IO_UNMAP;
	bool commits =
		changes && (io->fua || channel->links.common->sync_mode == MLS_SYNC_WRITE_THROUGH);
	int rc = channel->cancelled ? -ECANCELED : check(&channel->links, io);

	if (rc != 0) {
		mls_request_end_later(request, rc < 0 ? rc : 0);
	} else if (changes && (io->offset | io->length) % MLS_BLOCK_SIZE != 0) {
		request->commits = commits;
		mls_task_list_push(&channel->unaligned, &request->item.task);
		mls_channel_wake(channel);
	} else if (is_seek(io)) {
		mls_seek_start(channel, io);
	} else if (io->type == MLS_IO_READ) {
		mls_read_start(request, NULL);
	} else {
		mls_change_start(request, NULL, commits);
	}
}
