/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The engine is given a decoy for each buffer, and the simulated device works on the real one. The
 * decoy holds the real bytes XORed with a pad, so whatever else is found in it is the engine's.
 */

#include "sim/meddler.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/disk.h"
#include "support/watch.h"

#define LANE 16u
/* What the last owner of the memory left in a new buffer. */
#define LEFTOVER 0xa5
#define WIDEST_STORE 64u
/* A watched call takes milliseconds. */
#define CALLS_PER_WATCH 199u

struct buffer {
	uint8_t *decoy;
	uint8_t *real;
	size_t len;
	/* For each block: it has been read from the base, and not looked at since. */
	bool *fresh;
	LIST_ENTRY(buffer) link;
};

struct forward {
	struct mls_device_request request;
	struct mls_device_request *origin;
};

/* The call to the cipher that is under way, if its ciphertext is in a decoy. */
static struct call {
	struct buffer *buffer;
	size_t at, len;
	bool sealing, watched;
	bool stored[MLS_BLOCK_SIZE / LANE];
} g_call;

/* The latest copy, if it got noise. To authenticate it anew is sound, and then it is put right. */
static struct spoiled {
	void *copy;
	uint8_t real[MLS_BLOCK_SIZE];
} g_spoiled;

static LIST_HEAD(, buffer) g_buffers;
static struct mls_device g_device;
static struct mls_device_queue g_queue;
static uint8_t g_pad[MLS_BLOCK_SIZE];
static uint64_t g_calls, g_watched_calls;

__typeof__(mls_copy_exposed) __real_mls_copy_exposed, __wrap_mls_copy_exposed;

static struct buffer *
buffer_of(const void *address)
{
	struct buffer *buffer = LIST_FIRST(&g_buffers);

	while (buffer != NULL && (uintptr_t)address - (uintptr_t)buffer->decoy >= buffer->len) {
		buffer = LIST_NEXT(buffer, link);
	}
	return buffer;
}

static void
hide(struct buffer *buffer, size_t at, size_t len)
{
	for (size_t i = at; i < at + len; i++) {
		buffer->decoy[i] = buffer->real[i] ^ g_pad[i % MLS_BLOCK_SIZE];
	}
}

/* Takes away what the engine has stored in a lane, and says whether there was anything. */
static bool
take_lane(struct buffer *buffer, size_t at)
{
	uint8_t difference = 0;

	for (size_t i = at; i < at + LANE; i++) {
		difference |= buffer->decoy[i] ^ buffer->real[i] ^ g_pad[i % MLS_BLOCK_SIZE];
	}
	if (difference != 0) {
		memcpy(buffer->real + at, buffer->decoy + at, LANE);
		hide(buffer, at, LANE);
	}
	return difference != 0;
}

/* The same for all blocks that the range touches, which are then no longer fresh. */
static void
take_blocks(struct buffer *buffer, size_t at, size_t len)
{
	for (size_t block = at / MLS_BLOCK_SIZE; mls_bytes(block) < at + len; block++) {
		for (size_t lane = 0; lane < MLS_BLOCK_SIZE; lane += LANE) {
			take_lane(buffer, mls_bytes(block) + lane);
		}
		buffer->fresh[block] = false;
	}
}

void
__wrap_mls_copy_exposed(void *copy, const void *exposed, size_t len)
{
	struct buffer *buffer = buffer_of(exposed);
	size_t at;
	bool fresh;

	SIM_REQUIRE(buffer_of(copy) == NULL,
		    "a copy to be checked is where the base can change it");
	if (buffer == NULL) {
		__real_mls_copy_exposed(copy, exposed, len);
		return;
	}
	at = (const uint8_t *)exposed - buffer->decoy;
	fresh = buffer->fresh[at / MLS_BLOCK_SIZE];
	take_blocks(buffer, at, len);
	__real_mls_copy_exposed(copy, (fresh ? buffer->real : buffer->decoy) + at, len);
	g_spoiled.copy = !fresh && len == MLS_BLOCK_SIZE ? copy : NULL;
	if (g_spoiled.copy != NULL) {
		memcpy(g_spoiled.real, buffer->real + at, len);
	}
}

static void
after_access(void *arg, size_t offset, bool store)
{
	if (!store) {
		hide(g_call.buffer, g_call.at, SIM_MIN(offset + LANE, MLS_BLOCK_SIZE));
		return;
	}
	for (size_t at = offset - offset % LANE;
	     at < SIM_MIN(offset + WIDEST_STORE, MLS_BLOCK_SIZE); at += LANE) {
		if (take_lane(g_call.buffer, g_call.at + at)) {
			SIM_REQUIRE(
				g_call.sealing && !g_call.stored[at / LANE],
				"the cipher shows the base something other than its ciphertext");
			g_call.stored[at / LANE] = true;
		}
	}
}

static void
zero_if_exposed(const void *bytes, size_t len)
{
	if (buffer_of(bytes) != NULL) {
		memset((void *)bytes, 0, len);
	}
}

void
meddler_before_cipher(const struct mls_aead_binding *binding, const void *plain, const void *sealed,
		      size_t len, bool sealing)
{
	struct buffer *buffer = buffer_of(sealed);

	SIM_REQUIRE(buffer_of(plain) == NULL, "plaintext is where the base can see it");
	zero_if_exposed(binding->nonce, MLS_NONCE_SIZE);
	zero_if_exposed(binding->associated, binding->associated_len);
	if (!sealing && sealed == g_spoiled.copy) {
		memcpy(g_spoiled.copy, g_spoiled.real, MLS_BLOCK_SIZE);
	}
	g_spoiled.copy = NULL;
	if (buffer == NULL) {
		return;
	}
	g_call = (struct call){.buffer = buffer,
			       .at = (const uint8_t *)sealed - buffer->decoy,
			       .len = len,
			       .sealing = sealing};
	SIM_REQUIRE(len == MLS_BLOCK_SIZE && g_call.at % MLS_BLOCK_SIZE == 0,
		    "the cipher works on part of a block where the base can change it");
	take_blocks(buffer, g_call.at, len);
	if (!sealing) {
		memcpy(buffer->decoy + g_call.at, buffer->real + g_call.at, len);
	}
	g_call.watched = ++g_calls % CALLS_PER_WATCH == 0;
	if (g_call.watched) {
		g_watched_calls++;
		sim_watch(buffer->decoy + g_call.at, len, after_access, NULL);
	}
}

void
meddler_after_cipher(void)
{
	if (g_call.buffer == NULL) {
		return;
	}
	if (g_call.watched) {
		sim_watch_end();
	}
	if (g_call.sealing) {
		take_blocks(g_call.buffer, g_call.at, g_call.len);
	} else {
		hide(g_call.buffer, g_call.at, g_call.len);
	}
	g_call.buffer = NULL;
}

uint64_t
meddler_watched_calls(void)
{
	return g_watched_calls;
}

static void
forward_done(struct mls_device_request *request, int status)
{
	struct mls_device_request *origin = SIM_OWNER(request, struct forward, request)->origin;

	free(request);
	if (origin->op == MLS_DEVICE_READ) {
		struct buffer *buffer = buffer_of(origin->buf);
		size_t at = (uint8_t *)origin->buf - buffer->decoy;

		hide(buffer, at, mls_bytes(origin->count));
		memset(buffer->fresh + at / MLS_BLOCK_SIZE, true, origin->count);
	}
	origin->done(origin, status);
}

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct forward *forward = sim_alloc(sizeof(*forward));

	*forward = (struct forward){*request, request};
	forward->request.done = forward_done;
	if (request->op == MLS_DEVICE_READ || request->op == MLS_DEVICE_WRITE) {
		struct buffer *buffer = buffer_of(request->buf);
		size_t at;

		SIM_REQUIRE(buffer != NULL, "a buffer is not fit for I/O");
		at = (uint8_t *)request->buf - buffer->decoy;
		take_blocks(buffer, at, mls_bytes(request->count));
		SIM_REQUIRE(buffer->real[at] != LEFTOVER ||
				    memcmp(buffer->real + at, buffer->real + at + 1, LANE) != 0,
			    "the base is shown what the heap left in a buffer");
		forward->request.buf = buffer->real + at;
	}
	g_queue.submit(queue, &forward->request);
}

static void *
alloc_buffer(struct mls_device *device, size_t len)
{
	struct buffer *buffer = sim_alloc(sizeof(*buffer));

	buffer->real = g_device.alloc(device, len);
	buffer->decoy = aligned_alloc(MLS_BLOCK_SIZE, len);
	buffer->fresh = sim_alloc(len / MLS_BLOCK_SIZE);
	buffer->len = len;
	SIM_REQUIRE(buffer->real != NULL && buffer->decoy != NULL, "out of memory");
	memset(buffer->real, LEFTOVER, len);
	hide(buffer, 0, len);
	LIST_INSERT_HEAD(&g_buffers, buffer, link);
	return buffer->decoy;
}

static void
free_buffer(struct mls_device *device, void *decoy)
{
	struct buffer *buffer = buffer_of(decoy);

	SIM_REQUIRE(buffer != NULL, "a buffer that the device did not allocate is freed");
	LIST_REMOVE(buffer, link);
	g_device.free(device, buffer->real);
	free(buffer->decoy);
	free(buffer->fresh);
	free(buffer);
}

void
meddler_attach(struct sim_device *device)
{
	sim_fill(&(struct sim_rng){1}, g_pad, sizeof(g_pad));
	g_calls = sim_below(&device->executor->rng, CALLS_PER_WATCH);
	g_device = device->base;
	g_queue = device->queue;
	device->base.alloc = alloc_buffer;
	device->base.free = free_buffer;
	device->queue.submit = submit;
}
