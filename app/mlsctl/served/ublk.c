/* SPDX-License-Identifier: BSD-3-Clause */

#include "driver.h"

#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include "../../mls_serve/protocol.h"
#include "client.h"

#define SECTOR_SHIFT 9
/* From Linux 6.16. An older kernel drops the flag, and refuses the command. */
#define CMD_UPDATE_SIZE 0x15
#define FLAG_UPDATE_SIZE (UINT64_C(1) << 10)
/* DEL_DEV removes the device at once, but returns only when nobody has it open. */
#define REMOVAL_TIMEOUT_S 2
#define TIMEOUT_S 600

static int
control(uint32_t command, struct ublksrv_ctrl_cmd body, long timeout_s)
{
	struct __kernel_timespec timeout = {.tv_sec = timeout_s};
	struct io_uring_sqe *sqe;
	struct io_uring_cqe *cqe;
	struct io_uring ring = {0};
	int fd = open("/dev/ublk-control", O_RDWR | O_CLOEXEC);
	int rc = fd < 0 ? -errno : io_uring_queue_init(2, &ring, IORING_SETUP_SQE128);

	if (rc == 0) {
		sqe = io_uring_get_sqe(&ring);
		io_uring_prep_rw(IORING_OP_URING_CMD, sqe, fd, NULL, 0, 0);
		sqe->cmd_op = command;
		body.queue_id = UINT16_MAX;
		memcpy((uint8_t *)sqe + offsetof(struct io_uring_sqe, cmd), &body, sizeof(body));
		rc = io_uring_submit(&ring);
		while (rc == 1 || rc == -EINTR) {
			rc = io_uring_wait_cqe_timeout(&ring, &cqe, &timeout);
		}
		rc = rc != 0 ? rc : cqe->res;
		io_uring_queue_exit(&ring);
	}
	if (fd >= 0) {
		close(fd);
	}
	return rc;
}

static struct ublksrv_ctrl_cmd
body_of(const struct record *record, void *buffer, uint16_t len, uint64_t number)
{
	return (struct ublksrv_ctrl_cmd){
		.dev_id = (uint32_t)record->index,
		.addr = (uintptr_t)buffer,
		.len = len,
		.data = {number},
	};
}

/* The kernel keeps this word with a device for its server. */
static uint64_t
mark_of(const struct record *record)
{
	return (uint64_t)0x6d6c73 << 32 | (uint32_t)record->pid;
}

static int
set_params(const struct record *record, const struct device_shape *shape)
{
	const uint8_t physical = (uint8_t)__builtin_ctz(MLS_BLOCK_SIZE);
	const uint32_t most = (uint32_t)(1024 * MLS_MIB >> SECTOR_SHIFT);
	struct ublk_params params = {
		.len = sizeof(params),
		.types = UBLK_PARAM_TYPE_BASIC | (shape->read_only ? 0 : UBLK_PARAM_TYPE_DISCARD),
		.basic.attrs = shape->read_only ? UBLK_ATTR_READ_ONLY
						: UBLK_ATTR_VOLATILE_CACHE | UBLK_ATTR_FUA,
		.basic.logical_bs_shift = (uint8_t)__builtin_ctz(shape->block_size),
		.basic.physical_bs_shift = physical,
		.basic.io_min_shift = physical,
		.basic.io_opt_shift = physical,
		.basic.max_sectors = SERVE_MAX_IO >> SECTOR_SHIFT,
		.basic.dev_sectors = shape->size_bytes >> SECTOR_SHIFT,
		.discard.discard_granularity = MLS_BLOCK_SIZE,
		.discard.max_discard_sectors = most,
		.discard.max_write_zeroes_sectors = most,
		.discard.max_discard_segments = 1,
	};

	return control(UBLK_CONTROL(UBLK_CMD_SET_PARAMS),
		       body_of(record, &params, sizeof(params), 0), TIMEOUT_S);
}

static int
attach(struct ctl *ctl, struct record *record, const struct device_shape *shape)
{
	struct ublksrv_ctrl_dev_info info = {
		.nr_hw_queues = 1,
		.queue_depth = SERVE_DEPTH,
		.max_io_buf_bytes = SERVE_MAX_IO,
		.dev_id = UINT32_MAX,
		.flags = FLAG_UPDATE_SIZE,
		.ublksrv_flags = mark_of(record),
	};
	int rc = control(UBLK_CONTROL(UBLK_CMD_ADD_DEV), body_of(record, &info, sizeof(info), 0),
			 TIMEOUT_S);

	if (rc != 0) {
		return mls_error_set(&ctl->error, -ENODEV, "the kernel offers no ublk (%s)",
				     strerror(-rc));
	}
	record->index = (int)info.dev_id;
	rc = client_call(ctl, record->name, "mls_serve_attach",
			 json_pack("{ss si}", "name", shape->bdev_name, "ublk_id", record->index),
			 NULL);
	if (rc != 0) {
		return rc == -ENODEV ? -EIO : rc;
	}
	rc = set_params(record, shape)
		     ?: control(UBLK_CONTROL(UBLK_CMD_START_DEV),
				body_of(record, NULL, 0, (uint64_t)record->pid), TIMEOUT_S);
	return rc == 0 ? 0
		       : mls_error_set(&ctl->error, -EIO, "cannot start the ublk device: %s",
				       strerror(-rc));
}

static bool
owns(const struct record *record)
{
	struct ublksrv_ctrl_dev_info info = {0};

	return control(UBLK_QUERY(UBLK_CMD_GET_DEV_INFO), body_of(record, &info, sizeof(info), 0),
		       TIMEOUT_S) == 0 &&
	       info.ublksrv_flags == mark_of(record);
}

static int
resize(const struct record *record, uint64_t size_bytes)
{
	return control(UBLK_CONTROL(CMD_UPDATE_SIZE),
		       body_of(record, NULL, 0, size_bytes >> SECTOR_SHIFT), TIMEOUT_S);
}

static int
stop(const struct record *record)
{
	return control(UBLK_CONTROL(UBLK_CMD_STOP_DEV), body_of(record, NULL, 0, 0), TIMEOUT_S);
}

static int
remove_device(const struct record *record)
{
	int rc = control(UBLK_CONTROL(UBLK_CMD_DEL_DEV), body_of(record, NULL, 0, 0),
			 REMOVAL_TIMEOUT_S);

	return rc == -ETIME ? 0 : rc;
}

const struct driver UBLK_DRIVER = {
	.name = "ublk",
	.module = "ublk_drv",
	.prefix = "ublkb",
	.attach = attach,
	.owns = owns,
	.resize = resize,
	.stop = stop,
	.remove = remove_device,
};
