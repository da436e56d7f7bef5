/* SPDX-License-Identifier: BSD-3-Clause */

#include "export.h"

#include "spdk/log.h"
#include "spdk/nvme_spec.h"
#include "spdk/thread.h"

struct export_request g_export_requests[SERVE_DEPTH];

static struct {
	const struct export_driver *driver;
	struct spdk_bdev_desc *desc;
	struct spdk_io_channel *channel;
	unsigned in_flight;
	bool ending;
	int exit_status;
	void (*ended)(int status);
} g_export;

static void
close_and_exit(void *unused)
{
	if (g_export.channel) {
		spdk_put_io_channel(g_export.channel);
	}
	if (g_export.desc) {
		spdk_bdev_close(g_export.desc);
	}
	g_export.ended(g_export.exit_status);
}

static void
exit_if_drained(void)
{
	if (g_export.ending && g_export.in_flight == 0) {
		spdk_thread_send_msg(spdk_get_thread(), close_and_exit, NULL);
	}
}

void
export_init(void (*ended)(int status))
{
	g_export.ended = ended;
}

void
export_end(int status)
{
	if (g_export.ending) {
		return;
	}
	g_export.ending = true;
	g_export.exit_status = status;
	if (g_export.driver) {
		g_export.driver->stop();
	}
	exit_if_drained();
}

static void
end_request(struct export_request *request, int status)
{
	g_export.in_flight--;
	exit_if_drained();
	g_export.driver->done(request, status);
}

static void
on_io_done(struct spdk_bdev_io *io, bool success, void *request)
{
	spdk_bdev_free_io(io);
	end_request(request, success ? 0 : -EIO);
}

static int
start_io(struct export_request *request, struct spdk_bdev *bdev)
{
	struct spdk_bdev_desc *desc = g_export.desc;
	struct spdk_io_channel *channel = g_export.channel;
	uint32_t block_size = spdk_bdev_get_block_size(bdev);
	uint64_t first = request->offset / block_size, count = request->length / block_size;
	struct spdk_bdev_ext_io_opts options = {
		.size = sizeof(options),
		.nvme_cdw12.raw = request->fua ? SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS : 0,
	};

	if (request->type == MLS_IO_FLUSH) {
		return spdk_bdev_flush_blocks(desc, channel, 0, spdk_bdev_get_num_blocks(bdev),
					      on_io_done, request);
	}
	if (count == 0 || (request->offset | request->length) % block_size != 0) {
		return -EINVAL;
	}
	if (request->type == MLS_IO_UNMAP) {
		return spdk_bdev_unmap_blocks(desc, channel, first, count, on_io_done, request);
	}
	request->iov = (struct iovec){request->data, request->length};
	if (request->type == MLS_IO_READ) {
		return spdk_bdev_readv_blocks(desc, channel, &request->iov, 1, first, count,
					      on_io_done, request);
	}
	return spdk_bdev_writev_blocks_ext(desc, channel, &request->iov, 1, first, count,
					   on_io_done, request, &options);
}

static void
start_or_wait(void *arg)
{
	struct export_request *request = arg;
	struct spdk_bdev *bdev = spdk_bdev_desc_get_bdev(g_export.desc);
	int rc = start_io(request, bdev);

	if (rc == -ENOMEM) {
		request->wait = (struct spdk_bdev_io_wait_entry){
			.bdev = bdev,
			.cb_fn = start_or_wait,
			.cb_arg = request,
		};
		rc = spdk_bdev_queue_io_wait(bdev, g_export.channel, &request->wait);
	}
	if (rc != 0) {
		end_request(request, rc == -EINVAL ? rc : -EIO);
	}
}

void
export_submit(struct export_request *request)
{
	assert(!g_export.ending);
	g_export.in_flight++;
	start_or_wait(request);
}

static void
on_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
	if (type == SPDK_BDEV_EVENT_REMOVE && !g_export.ending) {
		SPDK_ERRLOG("the volume has gone: its base was removed, or it was deleted\n");
		export_end(EXIT_FAILURE);
	}
}

bool
export_is_open(void)
{
	return g_export.driver != NULL;
}

int
export_open(const char *bdev_name, const struct export_driver *driver)
{
	struct spdk_bdev *bdev = spdk_bdev_get_by_name(bdev_name);
	size_t size = (size_t)SERVE_DEPTH * SERVE_MAX_IO;
	uint8_t *buffers;
	int rc;

	if (g_export.desc || g_export.ending) {
		return -EALREADY;
	}
	rc = spdk_bdev_open_ext(bdev_name,
				bdev && spdk_bdev_io_type_supported(bdev, SPDK_BDEV_IO_TYPE_WRITE),
				on_event, NULL, &g_export.desc);
	if (rc != 0) {
		return rc;
	}
	g_export.channel = spdk_bdev_get_io_channel(g_export.desc);
	buffers = mmap(NULL, size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (!g_export.channel || buffers == MAP_FAILED) {
		return -ENOMEM;
	}
	for (size_t i = 0; i < SERVE_DEPTH; i++) {
		g_export_requests[i].data = buffers + i * SERVE_MAX_IO;
	}
	g_export.driver = driver;
	return 0;
}
