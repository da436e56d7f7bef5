/* SPDX-License-Identifier: BSD-3-Clause */

/* Each thread's engine channel to the snapshot runs on that thread's channel to the volume. */

#include "snapshot/reader.h"

#include "spdk/string.h"

#include "channel.h"

struct reader {
	struct spdk_bdev bdev;
	struct vbdev_mls *volume;
	struct spdk_bdev_desc *desc;
	struct mls_snapshot_info snapshot;
	TAILQ_ENTRY(reader) link;
};

/* As in channel.c, it outlasts SPDK's channel if that is closed with requests in flight. */
struct reader_channel {
	struct spdk_io_channel *parent;
	struct mls_channel *engine;
	unsigned in_flight;
	bool abandoned;
};

/* No larger than the part of an spdk_bdev_io that channel.c asks for. */
struct read_context {
	struct mls_io io;
	struct reader_channel *channel;
};

static TAILQ_HEAD(, reader) g_readers = TAILQ_HEAD_INITIALIZER(g_readers);

static void
free_channel(void *arg)
{
	struct reader_channel *channel = arg;

	if (channel->engine) {
		mls_channel_close(channel->engine);
	}
	if (channel->parent) {
		spdk_put_io_channel(channel->parent);
	}
	free(channel);
}

static int
create_channel(void *device, void *context)
{
	struct reader *reader = device;
	struct reader_channel *channel = calloc(1, sizeof(*channel));
	int rc = -ENOMEM;

	if (!channel) {
		return rc;
	}
	*(struct reader_channel **)context = channel;
	channel->parent = spdk_get_io_channel(reader->volume);
	if (channel->parent) {
		rc = mls_channel_open_snapshot(reader->volume->engine, reader->snapshot.id,
					       vbdev_mls_channel_port(channel->parent),
					       &channel->engine);
	}
	if (rc != 0) {
		free_channel(channel);
	}
	return rc;
}

static void
destroy_channel(void *device, void *context)
{
	struct reader_channel *channel = *(struct reader_channel **)context;

	if (channel->in_flight == 0) {
		free_channel(channel);
	} else {
		channel->abandoned = true;
		mls_channel_cancel(channel->engine);
	}
}

static void
on_read_done(struct mls_io *io, int status)
{
	struct reader_channel *channel = SPDK_CONTAINEROF(io, struct read_context, io)->channel;

	channel->in_flight--;
	if (!channel->abandoned) {
		vbdev_mls_complete(spdk_bdev_io_from_ctx(io), status);
	} else if (channel->in_flight == 0) {
		spdk_thread_send_msg(spdk_get_thread(), free_channel, channel);
	}
}

static void
start_read(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io, bool has_buffer)
{
	struct read_context *context = (struct read_context *)bdev_io->driver_ctx;

	if (!has_buffer) {
		spdk_bdev_io_complete(bdev_io, SPDK_BDEV_IO_STATUS_FAILED);
		return;
	}
	context->io = (struct mls_io){
		.type = MLS_IO_READ,
		.offset = bdev_io->u.bdev.offset_blocks * bdev_io->bdev->blocklen,
		.length = bdev_io->u.bdev.num_blocks * bdev_io->bdev->blocklen,
		.iov = bdev_io->u.bdev.iovs,
		.iovcnt = bdev_io->u.bdev.iovcnt,
		.done = on_read_done,
	};
	context->channel = *(struct reader_channel **)spdk_io_channel_get_ctx(io_channel);
	context->channel->in_flight++;
	mls_channel_submit(context->channel->engine, &context->io);
}

static void
submit(struct spdk_io_channel *io_channel, struct spdk_bdev_io *bdev_io)
{
	if (bdev_io->type == SPDK_BDEV_IO_TYPE_READ) {
		spdk_bdev_io_get_buf(bdev_io, start_read,
				     bdev_io->u.bdev.num_blocks * bdev_io->bdev->blocklen);
	} else if (bdev_io->type == SPDK_BDEV_IO_TYPE_RESET) {
		vbdev_mls_reset(bdev_io);
	} else {
		vbdev_mls_complete(bdev_io, bdev_io->type == SPDK_BDEV_IO_TYPE_FLUSH ? 0 : -EROFS);
	}
}

static bool
io_type_supported(void *arg, enum spdk_bdev_io_type type)
{
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_RESET;
}

static int
dump_info(void *arg, struct spdk_json_write_ctx *w)
{
	const struct reader *reader = arg;

	spdk_json_write_named_object_begin(w, "mls_snapshot");
	spdk_json_write_named_string(w, "name", reader->volume->config.name);
	spdk_json_write_named_string(w, "snapshot", reader->snapshot.name);
	spdk_json_write_named_string(w, "receipt", reader->snapshot.receipt);
	spdk_json_write_object_end(w);
	return 0;
}

static void
free_reader(void *arg)
{
	struct reader *reader = arg;

	if (reader->desc) {
		spdk_bdev_close(reader->desc);
	}
	free(reader->bdev.name);
	free(reader);
}

static void
on_channels_closed(void *arg)
{
	struct reader *reader = arg;

	TAILQ_REMOVE(&g_readers, reader, link);
	spdk_bdev_destruct_done(&reader->bdev, 0);
	free_reader(reader);
}

static void
close_channels(void *reader)
{
	spdk_io_device_unregister(reader, on_channels_closed);
}

static int
start_destruct(void *reader)
{
	spdk_thread_send_msg(spdk_thread_get_app_thread(), close_channels, reader);
	/* The end is reported with spdk_bdev_destruct_done. */
	return 1;
}

/* It is not saved: a configuration must not fail to load because a snapshot has gone. */
static const struct spdk_bdev_fn_table g_functions = {
	.destruct = start_destruct,
	.submit_request = submit,
	.io_type_supported = io_type_supported,
	.get_io_channel = spdk_get_io_channel,
	.dump_info_json = dump_info,
};

static void
on_volume_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *arg)
{
	struct reader *reader = arg;

	if (type == SPDK_BDEV_EVENT_REMOVE) {
		spdk_bdev_unregister(&reader->bdev, NULL, NULL);
	}
}

static int
register_bdev(struct reader *reader)
{
	const struct spdk_bdev *origin = &reader->volume->bdev;
	struct spdk_bdev *bdev = &reader->bdev;
	int rc;

	bdev->ctxt = reader;
	bdev->product_name = "MLS snapshot";
	bdev->module = origin->module;
	bdev->fn_table = &g_functions;
	bdev->blocklen = origin->blocklen;
	bdev->blockcnt = reader->snapshot.size_bytes / origin->blocklen;
	bdev->phys_blocklen = origin->phys_blocklen;
	bdev->numa = origin->numa;
	spdk_io_device_register(reader, create_channel, destroy_channel,
				sizeof(struct reader_channel *), bdev->name);
	rc = spdk_bdev_register(bdev);
	if (rc != 0) {
		spdk_io_device_unregister(reader, free_reader);
	} else {
		TAILQ_INSERT_TAIL(&g_readers, reader, link);
	}
	return rc;
}

int
vbdev_mls_reader_open(struct vbdev_mls *volume, const struct mls_snapshot_info *snapshot,
		      const char *bdev_name, struct mls_error *error)
{
	struct reader *reader;
	int rc;

	assert(sizeof(struct read_context) <= (size_t)vbdev_mls_io_size());
	if (spdk_bdev_get_by_name(bdev_name) || vbdev_mls_find(bdev_name, NULL)) {
		return mls_error_set(error, -EEXIST,
				     "a bdev or a volume with the name '%s' already exists: choose "
				     "another bdev_name",
				     bdev_name);
	}
	reader = calloc(1, sizeof(*reader));
	if (!reader) {
		return mls_error_set(error, -ENOMEM, "no memory for the bdev");
	}
	reader->volume = volume;
	reader->snapshot = *snapshot;
	reader->bdev.name = strdup(bdev_name);
	rc = reader->bdev.name ? spdk_bdev_open_ext(volume->config.name, false, on_volume_event,
						    reader, &reader->desc)
			       : -ENOMEM;
	if (rc != 0) {
		free_reader(reader);
	} else {
		rc = register_bdev(reader);
	}
	return rc == 0 ? 0
		       : mls_error_set(error, rc, "cannot register the bdev: %s",
				       spdk_strerror(-rc));
}

const char *
vbdev_mls_reader_of(const struct vbdev_mls *volume, const char *snapshot)
{
	const struct reader *reader;

	TAILQ_FOREACH(reader, &g_readers, link) {
		if (reader->volume == volume && strcmp(reader->snapshot.name, snapshot) == 0) {
			return reader->bdev.name;
		}
	}
	return NULL;
}

bool
vbdev_mls_reader_close(const char *bdev_name, spdk_bdev_unregister_cb done, void *arg)
{
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(bdev_name);

	if (!bdev || bdev->fn_table != &g_functions) {
		return false;
	}
	spdk_bdev_unregister(bdev, done, arg);
	return true;
}
