/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Serves the one queue of a ublk device. Each tag always has either a command waiting in the kernel
 * for its next request, or a request in flight. SPDK's own ublk target cannot sleep.
 */

#include "export.h"

#include <liburing.h>

#include "spdk/log.h"
#include "spdk/string.h"
#include "spdk/thread.h"

#define SECTOR_SHIFT 9

static struct {
	int fd;
	struct io_uring ring;
	/* The kernel writes a tag's request here before it completes the tag's command. */
	const struct ublksrv_io_desc *requests;
	struct spdk_interrupt *interrupt;
	bool submit_pending;
} g_ublk;

static void
submit(void *unused)
{
	int rc = io_uring_submit(&g_ublk.ring);

	if (rc < 0 && rc != -EAGAIN && rc != -EINTR) {
		SPDK_ERRLOG("ublk takes no answers: %s\n", spdk_strerror(-rc));
		export_end(EXIT_FAILURE);
	} else if (io_uring_sq_ready(&g_ublk.ring) > 0) {
		spdk_thread_send_msg(spdk_get_thread(), submit, NULL);
	} else {
		g_ublk.submit_pending = false;
	}
}

/* The commands of one round of the reactor share a system call. */
static void
queue_command(uint32_t command, uint16_t tag, int32_t result)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&g_ublk.ring);
	struct ublksrv_io_cmd body = {
		.tag = tag,
		.result = result,
		.addr = (uintptr_t)g_export_requests[tag].data,
	};

	assert(sqe != NULL);
	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, g_ublk.fd, NULL, 0, 0);
	sqe->cmd_op = command;
	sqe->user_data = tag;
	memcpy((uint8_t *)sqe + offsetof(struct io_uring_sqe, cmd), &body, sizeof(body));
	if (!g_ublk.submit_pending) {
		g_ublk.submit_pending = true;
		spdk_thread_send_msg(spdk_get_thread(), submit, NULL);
	}
}

static void
answer(struct export_request *request, int status)
{
	bool has_data = request->type == MLS_IO_READ || request->type == MLS_IO_WRITE;

	queue_command(UBLK_IO(UBLK_IO_COMMIT_AND_FETCH_REQ),
		      (uint16_t)(request - g_export_requests),
		      status == 0 && has_data ? (int32_t)request->length : status);
}

static void
start_request(uint16_t tag)
{
	const struct ublksrv_io_desc *from = &g_ublk.requests[tag];
	struct export_request *request = &g_export_requests[tag];

	request->offset = from->start_sector << SECTOR_SHIFT;
	request->length = (uint64_t)from->nr_sectors << SECTOR_SHIFT;
	request->fua = (from->op_flags & UBLK_IO_F_FUA) != 0;
	switch (ublksrv_get_op(from)) {
	case UBLK_IO_OP_READ:
		request->type = MLS_IO_READ;
		break;
	case UBLK_IO_OP_WRITE:
		request->type = MLS_IO_WRITE;
		break;
	case UBLK_IO_OP_FLUSH:
		request->type = MLS_IO_FLUSH;
		break;
	case UBLK_IO_OP_DISCARD:
	case UBLK_IO_OP_WRITE_ZEROES:
		request->type = MLS_IO_UNMAP;
		break;
	default:
		answer(request, -EOPNOTSUPP);
		return;
	}
	export_submit(request);
}

static int
on_completions(void *unused)
{
	struct io_uring_cqe *cqe;

	while (g_ublk.interrupt && io_uring_peek_cqe(&g_ublk.ring, &cqe) == 0) {
		uint16_t tag = (uint16_t)cqe->user_data;
		int result = cqe->res;

		io_uring_cqe_seen(&g_ublk.ring, cqe);
		if (result == UBLK_IO_RES_OK) {
			start_request(tag);
		} else if (result == UBLK_IO_RES_ABORT) {
			export_end(EXIT_SUCCESS);
		} else {
			SPDK_ERRLOG("ublk gives no requests: %s\n", spdk_strerror(-result));
			export_end(EXIT_FAILURE);
		}
	}
	return SPDK_POLLER_BUSY;
}

static void
stop(void)
{
	spdk_interrupt_unregister(&g_ublk.interrupt);
}

int
ublk_serve(const char *bdev_name, uint32_t id)
{
	static const struct export_driver driver = {answer, stop};
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t size = (SERVE_DEPTH * sizeof(struct ublksrv_io_desc) + page - 1) / page * page;
	char path[32];
	int rc = export_open(bdev_name, &driver);

	if (rc != 0) {
		return rc;
	}
	snprintf(path, sizeof(path), "/dev/ublkc%u", id);
	g_ublk.fd = open(path, O_RDWR | O_CLOEXEC);
	if (g_ublk.fd < 0) {
		return -errno;
	}
	g_ublk.requests = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, g_ublk.fd,
			       UBLKSRV_CMD_BUF_OFFSET);
	if (g_ublk.requests == MAP_FAILED) {
		return -errno;
	}
	rc = io_uring_queue_init(SERVE_DEPTH, &g_ublk.ring, 0);
	if (rc != 0) {
		return rc;
	}
	g_ublk.interrupt = SPDK_INTERRUPT_REGISTER(g_ublk.ring.ring_fd, on_completions, NULL);
	if (!g_ublk.interrupt) {
		return -ENOMEM;
	}
	for (uint16_t tag = 0; tag < SERVE_DEPTH; tag++) {
		queue_command(UBLK_IO(UBLK_IO_FETCH_REQ), tag, 0);
	}
	return 0;
}
