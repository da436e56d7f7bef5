/* SPDX-License-Identifier: BSD-3-Clause */

#include "tsan/host.h"

#include "base/util.h"
#include "support/fail.h"

static uint64_t
block_count(struct mls_device *device)
{
	return SIM_OWNER(device, struct host_base, device)->blocks;
}

static void *
alloc_buffer(struct mls_device *device, size_t len)
{
	return aligned_alloc(MLS_BLOCK_SIZE, mls_bytes(mls_div_up(len, MLS_BLOCK_SIZE)));
}

static void
free_buffer(struct mls_device *device, void *buf)
{
	free(buf);
}

void
host_base_init(struct host_base *base, uint64_t blocks)
{
	*base = (struct host_base){.device = {block_count, alloc_buffer, free_buffer, true, true},
				   .bytes = sim_alloc(mls_bytes(blocks)),
				   .blocks = blocks};
}

void
host_base_fini(struct host_base *base)
{
	free(base->bytes);
}

/*
 * A host's read pins no place, of data or of the index, and its tag shows if that was used again.
 * So a read may overlap a write of the medium, as on a disk. The buffer and all writes are watched.
 */
__attribute__((no_sanitize("thread"))) static void
read_medium(uint64_t *words, const volatile uint64_t *place)
{
	for (size_t i = 0; i < MLS_BLOCK_SIZE / sizeof(*words); i++) {
		words[i] = place[i];
	}
}

/* Newest first, so that requests end out of order. */
static void
serve(struct mls_task *task)
{
	struct host_core *core = SIM_OWNER(task, struct host_core, serve);
	struct mls_device_request *next = core->waiting;

	core->waiting = NULL;
	while (next) {
		struct mls_device_request *request = next;
		uint8_t *place = core->base->bytes + mls_bytes(request->block);

		next = request->next;
		if (request->op == MLS_DEVICE_READ) {
			for (size_t at = 0; at < mls_bytes(request->count); at += MLS_BLOCK_SIZE) {
				uint64_t words[MLS_BLOCK_SIZE / sizeof(uint64_t)];

				read_medium(words, (const void *)(place + at));
				memcpy((uint8_t *)request->buf + at, words, sizeof(words));
			}
		} else if (request->op == MLS_DEVICE_WRITE) {
			memcpy(place, request->buf, mls_bytes(request->count));
		} else if (request->op == MLS_DEVICE_UNMAP) {
			memset(place, 0, mls_bytes(request->count));
		}
		request->done(request, 0);
	}
}

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct host_core *core = SIM_OWNER(queue, struct host_core, queue);

	if (!core->waiting) {
		mls_thread_post(core->port.thread, &core->serve);
	}
	request->next = core->waiting;
	core->waiting = request;
}

void
host_core_init(struct host_core *core, struct host_base *base)
{
	*core = (struct host_core){
		.loop = mls_loop_create(), .base = base, .queue = {submit}, .serve.fn = serve};
	SIM_REQUIRE(core->loop, "cannot make a loop");
	core->port = (struct mls_port){mls_loop_thread(core->loop), &core->queue};
}

static void *
poll_core(void *arg)
{
	struct host_core *core = arg;

	while (!core->stopping) {
		mls_loop_step(core->loop, 10);
	}
	return NULL;
}

void
host_core_start(struct host_core *core)
{
	SIM_REQUIRE(pthread_create(&core->thread, NULL, poll_core, core) == 0,
		    "cannot start a thread");
}

void
host_core_stop(struct host_core *core)
{
	core->stopping = true;
	pthread_join(core->thread, NULL);
}

void
host_core_fini(struct host_core *core)
{
	mls_loop_destroy(core->loop);
}
