/* SPDX-License-Identifier: BSD-3-Clause */

#include "channel.h"

#include "spdk/likely.h"
#include "spdk/nvme_spec.h"

#include "mls/io.h"

#include "trace.h"

#define RESET_POLL_US 1000

/*
 * SPDK's context of an I/O channel only points to this. A host may close its channel with requests
 * in flight, and this then stays until the engine has let go of them.
 */
struct channel {
	struct mls_channel *engine;
	unsigned in_flight;
	bool abandoned;
	/* Keeps the volume open, and the thread running. */
	struct spdk_io_channel *hold;
	/* A host's block is 1 << block_shift bytes. */
	unsigned block_shift;
	/* The bit of NVMe's command word 12 that asks for a commit, or 0. */
	uint32_t fua_mask;
	struct vbdev_mls_queue queue;
	/* The count that the queue is in, while it leads to the base. */
	atomic_uint *queues;
	struct vbdev_mls_poller poller;
	struct vbdev_mls_latency latency;
	struct vbdev_mls_latencies *latencies;
};

/* Our part of each spdk_bdev_io. */
union io_context {
	struct {
		struct mls_io io;
		struct channel *channel;
	};
	struct spdk_poller *reset_poller;
};

int
vbdev_mls_io_size(void)
{
	return sizeof(union io_context);
}

static union io_context *
context_of(struct spdk_bdev_io *bdev_io)
{
	return (union io_context *)bdev_io->driver_ctx;
}

static struct channel *
channel_of(struct spdk_io_channel *io_channel)
{
	return *(struct channel **)spdk_io_channel_get_ctx(io_channel);
}

static void
leave_base(struct channel *channel)
{
	if (channel->queues && vbdev_mls_queue_close_if_idle(&channel->queue)) {
		atomic_fetch_sub(channel->queues, 1);
		channel->queues = NULL;
	}
}

void
vbdev_mls_channel_leave_base(struct spdk_io_channel *io_channel)
{
	leave_base(channel_of(io_channel));
}

/* From a message, so never inside the poller's poll. */
static void
free_channel(void *arg)
{
	struct channel *channel = arg;

	if (channel->engine) {
		mls_channel_close(channel->engine);
	}
	vbdev_mls_poller_stop(&channel->poller);
	vbdev_mls_queue_close(&channel->queue);
	leave_base(channel);
	vbdev_mls_latency_leave(channel->latencies, &channel->latency);
	if (channel->hold) {
		spdk_put_io_channel(channel->hold);
	}
	free(channel);
}

struct mls_port
vbdev_mls_channel_port(struct spdk_io_channel *io_channel)
{
	return vbdev_mls_queue_port(&channel_of(io_channel)->queue);
}

void
vbdev_mls_complete(struct spdk_bdev_io *bdev_io, int status)
{
	int type = SPDK_NVME_SCT_GENERIC, code;

	switch (status) {
	case 0:
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_SUCCESS);
		return;
	case -EBADMSG:
		type = SPDK_NVME_SCT_MEDIA_ERROR;
		code = SPDK_NVME_SC_UNRECOVERED_READ_ERROR;
		break;
	case -ENOSPC:
		code = SPDK_NVME_SC_CAPACITY_EXCEEDED;
		break;
	case -EROFS:
		code = SPDK_NVME_SC_COMMAND_NAMESPACE_IS_PROTECTED;
		break;
	case -EINVAL:
		code = SPDK_NVME_SC_INVALID_FIELD;
		break;
	default:
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
		return;
	}
	spdk_bdev_io_complete_nvme_status(bdev_io, 0, type, code);
}

/* Asked as a write ends, so each is either acknowledged before that flush starts, or commits. */
static inline bool
must_commit_first(struct spdk_bdev_io *bdev_io, const struct mls_io *io)
{
	const struct vbdev_mls *volume = bdev_io->bdev->ctxt;

	return (io->type == MLS_IO_WRITE || io->type == MLS_IO_UNMAP) &&
	       atomic_load(&volume->commits_each_write);
}

static void
on_io_done(struct mls_io *io, int status)
{
	struct spdk_bdev_io *bdev_io = spdk_bdev_io_from_ctx(io);
	struct channel *channel = context_of(bdev_io)->channel;

	/* The bdev layer has freed what a completion needs, so there can be none. */
	if (spdk_unlikely(channel->abandoned)) {
		if (--channel->in_flight == 0) {
			spdk_thread_send_msg(spdk_get_thread(), free_channel, channel);
		}
		return;
	}
	if (spdk_unlikely(must_commit_first(bdev_io, io)) && status == 0) {
		io->type = MLS_IO_FLUSH;
		mls_channel_submit(channel->engine, io);
		return;
	}
	if (spdk_likely(io->type <= MLS_IO_FLUSH)) {
		vbdev_mls_latency_count(&channel->latency, io->type,
					vbdev_mls_ns_since(spdk_bdev_io_get_submit_tsc(bdev_io)));
	} else {
		const uint64_t block = io->offset >> channel->block_shift;

		bdev_io->u.bdev.seek.offset = block < bdev_io->bdev->blockcnt ? block : UINT64_MAX;
	}
	channel->in_flight--;
	spdk_trace_record(MLS_TRACE_IO_DONE, 0, 0, (uintptr_t)io, (uint64_t)-status);
	vbdev_mls_complete(bdev_io, status);
}

static inline void
start(struct channel *channel, struct spdk_bdev_io *bdev_io, enum mls_io_type type, bool fua)
{
	struct mls_io *io = &context_of(bdev_io)->io;

	io->type = type;
	io->fua = fua;
	io->offset = bdev_io->u.bdev.offset_blocks << channel->block_shift;
	io->length = bdev_io->u.bdev.num_blocks << channel->block_shift;
	io->iov = bdev_io->u.bdev.iovs;
	io->iovcnt = bdev_io->u.bdev.iovcnt;
	io->done = on_io_done;
	context_of(bdev_io)->channel = channel;
	channel->in_flight++;
	spdk_trace_record(MLS_TRACE_IO_START, 0, 0, (uintptr_t)io, (uint64_t)type, (uint64_t)fua,
			  io->length);
	mls_channel_submit(channel->engine, io);
}

static void
on_read_buffer(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io, bool success)
{
	if (success) {
		start(channel_of(io_channel), bdev_io, MLS_IO_READ, false);
	} else {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
	}
}

/*
 * Only SPDK's vectored writes set the word. A plain spdk_bdev_write, which its own iovec gives
 * away, leaves whatever the spdk_bdev_io last carried, for this bdev or any other.
 */
static inline bool
has_fua(const struct channel *channel, const struct spdk_bdev_io *bdev_io)
{
	return bdev_io->u.bdev.iovs != &bdev_io->iov &&
	       (bdev_io->u.bdev.nvme_cdw12.raw & channel->fua_mask);
}

/*
 * A reset waits until the volume has no I/O in flight; the bdev layer lets no more in meanwhile. It
 * is not passed down, where it would abort the writes of a commit and so fail the volume.
 */

static int count_in_flight(void *arg);

static void
on_in_flight_counted(struct spdk_bdev *bdev, uint64_t count, void *arg, int rc)
{
	struct spdk_bdev_io *reset = arg;

	if (rc == 0 && count > 0) {
		context_of(reset)->reset_poller =
			SPDK_POLLER_REGISTER(count_in_flight, reset, RESET_POLL_US);
		if (context_of(reset)->reset_poller) {
			return;
		}
	}
	spdk_bdev_io_complete(reset, rc == 0 && count == 0 ? SPDK_BDEV_IO_STATUS_SUCCESS
							   : SPDK_BDEV_IO_STATUS_FAILED);
}

static int
count_in_flight(void *arg)
{
	struct spdk_bdev_io *reset = arg;

	spdk_poller_unregister(&context_of(reset)->reset_poller);
	spdk_bdev_get_current_qd(reset->bdev, on_in_flight_counted, reset);
	return SPDK_POLLER_BUSY;
}

void
vbdev_mls_reset(struct spdk_bdev_io *bdev_io)
{
	context_of(bdev_io)->reset_poller = NULL;
	count_in_flight(bdev_io);
}

void
vbdev_mls_submit(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io)
{
	struct channel *channel = channel_of(io_channel);

	switch (bdev_io->type) {
	case SPDK_BDEV_IO_TYPE_READ:
		if (spdk_likely(bdev_io->u.bdev.iovs && bdev_io->u.bdev.iovs[0].iov_base)) {
			start(channel, bdev_io, MLS_IO_READ, false);
		} else {
			spdk_bdev_io_get_buf(bdev_io, on_read_buffer,
					     bdev_io->u.bdev.num_blocks << channel->block_shift);
		}
		break;
	case SPDK_BDEV_IO_TYPE_WRITE:
		start(channel, bdev_io, MLS_IO_WRITE, has_fua(channel, bdev_io));
		break;
	case SPDK_BDEV_IO_TYPE_UNMAP:
	case SPDK_BDEV_IO_TYPE_WRITE_ZEROES:
		start(channel, bdev_io, MLS_IO_UNMAP, false);
		break;
	case SPDK_BDEV_IO_TYPE_FLUSH:
		start(channel, bdev_io, MLS_IO_FLUSH, false);
		break;
	case SPDK_BDEV_IO_TYPE_SEEK_DATA:
		start(channel, bdev_io, MLS_IO_SEEK_DATA, false);
		break;
	case SPDK_BDEV_IO_TYPE_SEEK_HOLE:
		start(channel, bdev_io, MLS_IO_SEEK_HOLE, false);
		break;
	case SPDK_BDEV_IO_TYPE_RESET:
		vbdev_mls_reset(bdev_io);
		break;
	default:
		spdk_bdev_io_complete_nvme_status(bdev_io, 0, SPDK_NVME_SCT_GENERIC,
						  SPDK_NVME_SC_INVALID_OPCODE);
		break;
	}
}

static void
destroy_channel(void *device, void *context)
{
	struct channel *channel = *(struct channel **)context;

	if (channel->in_flight == 0) {
		free_channel(channel);
		return;
	}
	SPDK_WARNLOG("%s: a channel was closed with %u requests in flight, which are dropped\n",
		     ((struct vbdev_mls *)device)->config.name, channel->in_flight);
	channel->abandoned = true;
	mls_channel_cancel(channel->engine);
}

/* Its channels show that a volume is exported, even through an lvol or a raid above it. */
static void
warn_if_hosts_can_reconnect(struct vbdev_mls *volume)
{
	const char *thread = spdk_thread_get_name(spdk_get_thread());
	bool exported = strncmp(thread, "nvmf_", 5) == 0 || strncmp(thread, "iscsi_", 6) == 0;

	if (exported && volume->config.sync_mode != MLS_SYNC_WRITE_THROUGH &&
	    !volume->config.read_only && !atomic_exchange(&volume->warned_of_export, true)) {
		SPDK_WARNLOG("%s: exported with sync_mode %s. A host that reconnects after a crash "
			     "would not learn that its unflushed writes are gone: use "
			     "write_through, or a new NQN or IQN at each start\n",
			     volume->config.name, vbdev_mls_config_sync_mode(&volume->config));
	}
}

/* It is counted first, so that a volume which is just becoming a mirror waits for it. */
static int
open_queue(struct vbdev_mls *volume, struct channel *channel)
{
	channel->queues = &volume->mirror.channel_queues;
	atomic_fetch_add(channel->queues, 1);
	if (atomic_load(&volume->mirror.active)) {
		leave_base(channel);
	}
	return vbdev_mls_queue_open(&channel->queue, channel->queues ? &volume->base : NULL,
				    channel->poller.thread, &volume->writer.queue);
}

static int
create_channel(void *device, void *context)
{
	struct vbdev_mls *volume = device;
	struct channel *channel = calloc(1, sizeof(*channel));
	int rc;

	if (!channel) {
		return -ENOMEM;
	}
	*(struct channel **)context = channel;
	channel->latencies = &volume->latencies;
	vbdev_mls_latency_join(channel->latencies, &channel->latency);
	channel->hold = spdk_get_io_channel(&volume->holds);
	rc = channel->hold ? vbdev_mls_poller_start(&channel->poller, &volume->executor.executor,
						    "mls_channel")
			   : -ENOMEM;
	warn_if_hosts_can_reconnect(volume);
	channel->block_shift = spdk_u32log2(volume->bdev.blocklen);
	channel->fua_mask = volume->config.ignore_fua ? 0 : SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS;
	if (rc == 0) {
		rc = open_queue(volume, channel);
	}
	if (rc == 0) {
		rc = mls_channel_open(volume->engine, vbdev_mls_queue_port(&channel->queue),
				      &channel->engine);
	}
	if (rc != 0) {
		channel->engine = NULL;
		free_channel(channel);
	}
	return rc;
}

static int
create_hold(void *device, void *context)
{
	return 0;
}

static void
destroy_hold(void *device, void *context)
{
}

void
vbdev_mls_channels_register(struct vbdev_mls *volume)
{
	spdk_io_device_register(&volume->holds, create_hold, destroy_hold, 0, "mls_holds");
	spdk_io_device_register(volume, create_channel, destroy_channel, sizeof(struct channel *),
				volume->config.name);
	volume->is_io_device = true;
}

static void
on_holds_released(void *holds)
{
	struct vbdev_mls *volume = SPDK_CONTAINEROF(holds, struct vbdev_mls, holds);

	volume->holds.released(volume);
}

static void
on_channels_closed(void *volume)
{
	spdk_io_device_unregister(&((struct vbdev_mls *)volume)->holds, on_holds_released);
}

void
vbdev_mls_channels_unregister(struct vbdev_mls *volume, void (*done)(void *volume))
{
	if (volume->is_io_device) {
		volume->is_io_device = false;
		volume->holds.released = done;
		spdk_io_device_unregister(volume, on_channels_closed);
	} else {
		done(volume);
	}
}

struct own_flush {
	struct mls_io io;
	struct vbdev_mls *volume;
	/* Keeps the volume from closing. */
	struct spdk_io_channel *channel;
	mls_done_fn done;
};

static void
on_own_flush_done(struct mls_io *io, int status)
{
	struct own_flush *flush = SPDK_CONTAINEROF(io, struct own_flush, io);

	flush->done(flush->volume, status);
	spdk_put_io_channel(flush->channel);
	free(flush);
}

void
vbdev_mls_commit_from_now_on(struct vbdev_mls *volume, mls_done_fn done)
{
	struct own_flush *flush = malloc(sizeof(*flush));
	struct spdk_io_channel *io_channel = flush ? spdk_get_io_channel(volume) : NULL;

	atomic_store(&volume->commits_each_write, true);
	if (!io_channel) {
		free(flush);
		done(volume, -ENOMEM);
		return;
	}
	*flush = (struct own_flush){
		.io = {.type = MLS_IO_FLUSH, .done = on_own_flush_done},
		.volume = volume,
		.channel = io_channel,
		.done = done,
	};
	mls_channel_submit(channel_of(io_channel)->engine, &flush->io);
}
