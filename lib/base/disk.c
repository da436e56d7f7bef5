/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/disk.h"

#include "mls/info.h"

#define REQUESTS_AT_ONCE 4u

struct transfer {
	struct mls_device_queue *queue;
	struct mls_device_request *requests;
	struct mls_fiber *fiber;
	unsigned pending;
	int status;
};

uint8_t *
mls_disk_alloc(struct mls_disk *disk, uint64_t blocks)
{
	uint8_t *buf = disk->device->alloc(disk->device, mls_bytes(blocks));

	/* The heap may have left plaintext in it, which even a read would show to the base. */
	return buf ? memset(buf, 0, mls_bytes(blocks)) : NULL;
}

void
mls_disk_free(struct mls_disk *disk, void *buf)
{
	if (buf) {
		disk->device->free(disk->device, buf);
	}
}

static void
request_done(struct mls_device_request *request, int status)
{
	struct transfer *transfer = request->arg;

	if (status != 0) {
		transfer->status = status;
	}
	if (--transfer->pending == 0) {
		mls_fiber_resume(transfer->fiber);
	}
}

static int
run_transfer(void *arg)
{
	struct transfer *transfer = arg;
	const unsigned count = transfer->pending;

	transfer->fiber = mls_fiber_self();
	for (unsigned i = 0; i < count; i++) {
		transfer->requests[i].done = request_done;
		transfer->requests[i].arg = transfer;
		transfer->queue->submit(transfer->queue, &transfer->requests[i]);
	}
	mls_fiber_suspend();
	return transfer->status;
}

static int
submit_and_wait(struct mls_disk *disk, struct mls_device_request *requests, unsigned count)
{
	struct mls_copies *copies = mls_disk_copies(disk);
	struct transfer transfer = {copies ? &copies->queue : disk->queue, requests,
				    .pending = count};
	int status = copies && copies->thread != mls_fiber_thread()
			     ? mls_fiber_call(copies->thread, run_transfer, &transfer)
			     : run_transfer(&transfer);

	mls_count(&disk->errors, status != 0);
	return status;
}

static int
move_blocks(struct mls_disk *disk, enum mls_device_op op, uint64_t block, uint64_t count,
	    uint8_t *buf)
{
	struct mls_device_request requests[REQUESTS_AT_ONCE];

	for (uint64_t done = 0; done < count;) {
		unsigned n = 0;

		for (; n < REQUESTS_AT_ONCE && done < count; n++) {
			requests[n] = (struct mls_device_request){
				.op = op,
				.block = block + done,
				.count = mls_min(count - done, MLS_DEVICE_MAX_BLOCKS),
				.buf = buf + mls_bytes(done),
			};
			done += requests[n].count;
		}
		if (submit_and_wait(disk, requests, n) != 0) {
			return -EIO;
		}
	}
	return 0;
}

int
mls_disk_read(struct mls_disk *disk, uint64_t block, uint64_t count, void *buf)
{
	mls_count(&disk->read_blocks, count);
	return move_blocks(disk, MLS_DEVICE_READ, block, count, buf);
}

int
mls_disk_write(struct mls_disk *disk, enum mls_cause cause, uint64_t block, uint64_t count,
	       void *buf)
{
	mls_count(&disk->written_blocks[cause], count);
	mls_count(&disk->writes, mls_div_up(count, MLS_DEVICE_MAX_BLOCKS));
	return move_blocks(disk, MLS_DEVICE_WRITE, block, count, buf);
}

int
mls_disk_write_twice(struct mls_disk *disk, enum mls_cause cause, const uint64_t *places,
		     uint32_t count, void *buf)
{
	struct mls_device_request requests[2] = {
		{.op = MLS_DEVICE_WRITE, .block = places[0], .count = count, .buf = buf},
		{.op = MLS_DEVICE_WRITE, .block = places[1], .count = count, .buf = buf},
	};

	assert(count <= MLS_DEVICE_MAX_BLOCKS);
	mls_count(&disk->written_blocks[cause], 2 * (uint64_t)count);
	mls_count(&disk->writes, 2);
	return submit_and_wait(disk, requests, 2) == 0 ? 0 : -EIO;
}

int
mls_disk_write_block(struct mls_disk *disk, uint64_t block, void *buf)
{
	int rc = -EIO;

	for (unsigned i = 0; i < MLS_DISK_TRIES && rc != 0; i++) {
		rc = mls_disk_write(disk, MLS_CAUSE_JOURNAL, block, 1, buf);
	}
	return rc;
}

int
mls_disk_unmap(struct mls_disk *disk, uint64_t block, uint32_t count)
{
	struct mls_device_request request = {
		.op = MLS_DEVICE_UNMAP, .block = block, .count = count};

	mls_count(&disk->unmapped_blocks, count);
	return submit_and_wait(disk, &request, 1) == 0 ? 0 : -EIO;
}

int
mls_disk_flush(struct mls_disk *disk)
{
	struct mls_device_request request = {.op = MLS_DEVICE_FLUSH};
	int status;

	if (!disk->takes_flush) {
		return 0;
	}
	mls_count(&disk->flushes, 1);
	status = submit_and_wait(disk, &request, 1);
	return status == 0 || status == -EILSEQ ? status : -EIO;
}

bool
mls_disk_answers(struct mls_disk *disk, void *buf)
{
	return mls_disk_read(disk, MLS_HEADER_A_BLOCK, 1, buf) == 0 ||
	       mls_disk_read(disk, MLS_HEADER_B_BLOCK, 1, buf) == 0;
}
