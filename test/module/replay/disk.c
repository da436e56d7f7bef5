/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A bdev in memory that counts, delays and limits its requests. Unlike SPDK's delay bdev, its QoS
 * and its statistics, it does so for flushes too. There is one, named `base`, on one reactor.
 *
 *   disk_create {mib}
 *   disk_set_speed {latency_us, flush_us, iops, mibps}   what is left out costs nothing
 *   disk_get_counts                                      since its creation
 */

#include "clock.h"

#include "spdk/bdev_module.h"
#include "spdk/rpc.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#define BLOCK_SIZE 4096u
#define MIB (UINT64_C(1) << 20)

struct request {
	uint64_t due_ns;
	TAILQ_ENTRY(request) link;
};

struct speed {
	uint32_t latency_us, flush_us, iops, mibps;
};

static struct {
	struct spdk_bdev bdev;
	uint8_t *bytes;
	struct speed speed;
	/* When the limits admit the next request. Time that is not used is not saved up. */
	uint64_t next_ns;
	uint64_t reads, read_bytes, writes, write_bytes, flushes;
	TAILQ_HEAD(, request) waiting;
	struct spdk_poller *poller;
} g_disk = {.waiting = TAILQ_HEAD_INITIALIZER(g_disk.waiting)};

/* Returns 0 if the disk is not slowed at all. */
static uint64_t
schedule(uint64_t len, uint32_t latency_us)
{
	const struct speed *speed = &g_disk.speed;
	uint64_t by_iops = speed->iops ? SPDK_SEC_TO_NSEC / speed->iops : 0;
	uint64_t by_bytes = speed->mibps ? len * SPDK_SEC_TO_NSEC / (speed->mibps * MIB) : 0;
	uint64_t now, start;

	if (latency_us == 0 && by_iops == 0 && by_bytes == 0) {
		return 0;
	}
	now = reactor_ns();
	start = spdk_max(now, g_disk.next_ns);
	g_disk.next_ns = start + spdk_max(by_iops, by_bytes);
	return start + latency_us * UINT64_C(1000);
}

static void
start(struct spdk_io_channel *channel, struct spdk_bdev_io *io, bool has_buffer)
{
	struct request *request = (struct request *)io->driver_ctx;
	uint8_t *place = g_disk.bytes + io->u.bdev.offset_blocks * BLOCK_SIZE;
	uint64_t len = io->u.bdev.num_blocks * BLOCK_SIZE;

	if (!has_buffer) {
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_FAILED);
		return;
	}
	if (io->type == SPDK_BDEV_IO_TYPE_FLUSH) {
		request->due_ns = schedule(0, g_disk.speed.flush_us);
		g_disk.flushes++;
	} else if (io->type == SPDK_BDEV_IO_TYPE_READ) {
		request->due_ns = schedule(len, g_disk.speed.latency_us);
		spdk_copy_buf_to_iovs(io->u.bdev.iovs, io->u.bdev.iovcnt, place, len);
		g_disk.reads++;
		g_disk.read_bytes += len;
	} else {
		request->due_ns = schedule(len, g_disk.speed.latency_us);
		spdk_copy_iovs_to_buf(place, len, io->u.bdev.iovs, io->u.bdev.iovcnt);
		g_disk.writes++;
		g_disk.write_bytes += len;
	}
	TAILQ_INSERT_TAIL(&g_disk.waiting, request, link);
}

static void
submit(struct spdk_io_channel *channel, struct spdk_bdev_io *io)
{
	if (io->type == SPDK_BDEV_IO_TYPE_READ) {
		spdk_bdev_io_get_buf(io, start, io->u.bdev.num_blocks * BLOCK_SIZE);
	} else if (io->type == SPDK_BDEV_IO_TYPE_WRITE || io->type == SPDK_BDEV_IO_TYPE_FLUSH) {
		start(channel, io, true);
	} else {
		spdk_bdev_io_complete(io, SPDK_BDEV_IO_STATUS_FAILED);
	}
}

static int
complete_due(void *unused)
{
	TAILQ_HEAD(, request) due = TAILQ_HEAD_INITIALIZER(due);
	struct request *request, *next;
	uint64_t now = 0;

	TAILQ_FOREACH_SAFE(request, &g_disk.waiting, link, next) {
		if (request->due_ns != 0 && now == 0) {
			now = reactor_ns();
		}
		if (request->due_ns <= now) {
			TAILQ_REMOVE(&g_disk.waiting, request, link);
			TAILQ_INSERT_TAIL(&due, request, link);
		}
	}
	TAILQ_FOREACH_SAFE(request, &due, link, next) {
		spdk_bdev_io_complete(spdk_bdev_io_from_ctx(request), SPDK_BDEV_IO_STATUS_SUCCESS);
	}
	return TAILQ_EMPTY(&due) ? SPDK_POLLER_IDLE : SPDK_POLLER_BUSY;
}

static bool
supports(void *unused, enum spdk_bdev_io_type type)
{
	return type == SPDK_BDEV_IO_TYPE_READ || type == SPDK_BDEV_IO_TYPE_WRITE ||
	       type == SPDK_BDEV_IO_TYPE_FLUSH;
}

static struct spdk_io_channel *
get_channel(void *unused)
{
	return spdk_get_io_channel(&g_disk);
}

static int
open_channel(void *device, void *channel)
{
	return 0;
}

static void
close_channel(void *device, void *channel)
{
}

static int
destruct(void *unused)
{
	spdk_poller_unregister(&g_disk.poller);
	spdk_io_device_unregister(&g_disk, NULL);
	return 0;
}

static int
init_module(void)
{
	return 0;
}

static int
request_size(void)
{
	return sizeof(struct request);
}

static struct spdk_bdev_module g_module = {
	.name = "disk",
	.module_init = init_module,
	.get_ctx_size = request_size,
};
SPDK_BDEV_MODULE_REGISTER(disk, &g_module)

static const struct spdk_bdev_fn_table g_functions = {
	.destruct = destruct,
	.submit_request = submit,
	.io_type_supported = supports,
	.get_io_channel = get_channel,
};

static int
create(uint32_t mib)
{
	if (g_disk.bytes != NULL) {
		return -EEXIST;
	}
	/* It takes memory only where it is written. */
	g_disk.bytes = mmap(NULL, mib * MIB, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (g_disk.bytes == MAP_FAILED) {
		g_disk.bytes = NULL;
		return -errno;
	}
	g_disk.bdev.name = "base";
	g_disk.bdev.product_name = "Model of a disk";
	g_disk.bdev.write_cache = 1;
	g_disk.bdev.blocklen = BLOCK_SIZE;
	g_disk.bdev.blockcnt = mib * MIB / BLOCK_SIZE;
	g_disk.bdev.module = &g_module;
	g_disk.bdev.fn_table = &g_functions;
	g_disk.poller = SPDK_POLLER_REGISTER(complete_due, NULL, 0);
	spdk_io_device_register(&g_disk, open_channel, close_channel, 0, "disk");
	return spdk_bdev_register(&g_disk.bdev);
}

static void
reply(struct spdk_jsonrpc_request *request, int rc)
{
	if (rc == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		spdk_jsonrpc_send_error_response(request, rc, spdk_strerror(-rc));
	}
}

static void
rpc_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder field = {"mib", 0, spdk_json_decode_uint32,
							      false};
	uint32_t mib;

	reply(request, spdk_json_decode_object(params, &field, 1, &mib) ? -EINVAL : create(mib));
}
SPDK_RPC_REGISTER("disk_create", rpc_create, SPDK_RPC_RUNTIME)

static void
rpc_set_speed(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	static const struct spdk_json_object_decoder fields[] = {
		{"latency_us", offsetof(struct speed, latency_us), spdk_json_decode_uint32, true},
		{"flush_us", offsetof(struct speed, flush_us), spdk_json_decode_uint32, true},
		{"iops", offsetof(struct speed, iops), spdk_json_decode_uint32, true},
		{"mibps", offsetof(struct speed, mibps), spdk_json_decode_uint32, true},
	};
	struct speed speed = {0};

	if (params && spdk_json_decode_object(params, fields, SPDK_COUNTOF(fields), &speed)) {
		reply(request, -EINVAL);
		return;
	}
	g_disk.speed = speed;
	reply(request, 0);
}
SPDK_RPC_REGISTER("disk_set_speed", rpc_set_speed, SPDK_RPC_RUNTIME)

static void
rpc_get_counts(struct spdk_jsonrpc_request *request, const struct spdk_json_val *params)
{
	struct spdk_json_write_ctx *json = spdk_jsonrpc_begin_result(request);

	spdk_json_write_object_begin(json);
	spdk_json_write_named_uint64(json, "reads", g_disk.reads);
	spdk_json_write_named_uint64(json, "read_bytes", g_disk.read_bytes);
	spdk_json_write_named_uint64(json, "writes", g_disk.writes);
	spdk_json_write_named_uint64(json, "write_bytes", g_disk.write_bytes);
	spdk_json_write_named_uint64(json, "flushes", g_disk.flushes);
	spdk_json_write_object_end(json);
	spdk_jsonrpc_end_result(request, json);
}
SPDK_RPC_REGISTER("disk_get_counts", rpc_get_counts, SPDK_RPC_RUNTIME)
