/* SPDX-License-Identifier: BSD-3-Clause */

#include "scale/rig.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "volume/extents.h"

static void
succeed(void *request)
{
	((struct mls_device_request *)request)->done(request, 0);
}

static void
fail(void *request)
{
	((struct mls_device_request *)request)->done(request, -EIO);
}

static void
submit_to_file(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct rig *rig = SIM_OWNER(queue, struct rig, v.device.queue);
	const bool kept = !rig->killed && request->block - rig->hollow.offset >= rig->hollow.length;
	const ssize_t len = (ssize_t)request->count * MLS_BLOCK_SIZE;
	const off_t offset = (off_t)request->block * MLS_BLOCK_SIZE;

	rig->v.device.requests[request->op]++;
	rig->v.device.request_blocks[request->op] += request->count;
	if (request->op == MLS_DEVICE_READ) {
		SIM_REQUIRE(pread(rig->file, request->buf, len, offset) == len, "pread: %m");
	} else if (request->op == MLS_DEVICE_WRITE && kept) {
		SIM_REQUIRE(pwrite(rig->file, request->buf, len, offset) == len, "pwrite: %m");
	}
	sim_after(&rig->v.executor,
		  sim_limit_wait_ns(&rig->v.device.limit, rig->v.executor.now, request) +
			  sim_below(&rig->rng, 100 * SIM_US),
		  rig->killed ? fail : succeed, request);
}

static void
find_data(void *arg, enum mls_role role, uint64_t block, uint64_t count)
{
	struct rig *rig = arg;

	if (role == MLS_ROLE_DATA) {
		rig->hollow = (struct mls_range){block, count};
	}
}

struct rig *
rig_start(enum rig_base base, uint64_t base_bytes, uint32_t cache_mib)
{
	struct rig *rig = sim_alloc(sizeof(*rig));

	sim_volume_init(&rig->v, base_bytes, base_bytes / MLS_BLOCK_SIZE, NULL);
	rig->v.params.tuning = NULL;
	rig->v.params.cache_mib = cache_mib;
	rig->file = -1;
	if (base != RIG_SIMULATED) {
		rig->file = memfd_create("base", 0);
		SIM_REQUIRE(ftruncate(rig->file, (off_t)base_bytes) == 0, "no file for a base: %m");
		rig->v.device.queue.submit = submit_to_file;
	}
	SIM_REQUIRE(sim_volume_format(&rig->v) == 0, "format: %s", rig->v.error.message);
	if (base == RIG_HOLLOW) {
		mls_volume_list_extents(rig->v.volume, find_data, rig);
	}
	rig->blocks = sim_volume_size(&rig->v) / MLS_BLOCK_SIZE;
	return rig;
}

void
rig_end(struct rig *rig)
{
	SIM_REQUIRE(sim_volume_close(&rig->v) == 0, "the volume did not close cleanly");
	sim_volume_fini(&rig->v);
	if (rig->file >= 0) {
		close(rig->file);
	}
	free(rig->stamps);
	free(rig);
}

void
rig_kill(struct rig *rig)
{
	if (rig->file < 0) {
		sim_volume_crash(&rig->v, SIM_TEAR);
		return;
	}
	rig->killed = true;
	sim_volume_close(&rig->v);
	rig->killed = false;
}

void
rig_open(struct rig *rig)
{
	SIM_REQUIRE(sim_volume_open(&rig->v) == 0, "open: %s", rig->v.error.message);
}

uint64_t
rig_blocks_read(const struct rig *rig)
{
	return rig->v.device.request_blocks[MLS_DEVICE_READ];
}

uint64_t
rig_blocks_written(const struct rig *rig)
{
	return rig->v.device.request_blocks[MLS_DEVICE_WRITE];
}
