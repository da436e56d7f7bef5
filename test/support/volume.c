/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/volume.h"

#include <stdio.h>

#include "volume/extents.h"

struct blocking_io {
	struct mls_io io;
	struct sim_waiter waiter;
};

struct mls_key
sim_key(unsigned number)
{
	struct sim_rng rng = {sim_mix(~(uint64_t)number)};
	struct mls_key key = {0};

	sim_fill(&rng, key.bytes, sizeof(key.bytes));
	snprintf(key.name, sizeof(key.name), "key%u", number);
	return key;
}

struct mls_tuning
sim_tiny_tuning(void)
{
	return (struct mls_tuning){
		.memtable_entries = 64,
		.table_leaves = 1,
		.level_ratio = 2,
		.merkle_fanout = 3,
		.segment_blocks = 64,
		.journal_edits = 4,
		.cache_pages = 48,
		.key_blocks = 256,
	};
}

void
sim_volume_init(struct sim_volume *v, uint64_t seed, uint64_t blocks, const struct sim_image *image)
{
	memset(v, 0, sizeof(*v));
	sim_executor_init(&v->executor, seed);
	sim_device_init(&v->device, &v->executor, blocks, image);
	v->key = sim_key(0);
	v->tuning = sim_tiny_tuning();
	v->threads[0] = sim_thread_create(&v->executor);
	v->params = (struct mls_volume_params){
		.device = &v->device.base,
		.writer = {v->threads[0], &v->device.queue},
		.compactor = {sim_thread_create(&v->executor), &v->device.queue},
		.key = &v->key,
		.tuning = &v->tuning,
	};
}

void
sim_volume_fini(struct sim_volume *v)
{
	if (v->volume != NULL) {
		sim_volume_close(v);
	}
	sim_device_fini(&v->device);
	sim_executor_fini(&v->executor);
}

int
sim_volume_open(struct sim_volume *v)
{
	struct sim_waiter waiter = {0};
	int status;

	SIM_REQUIRE(v->volume == NULL, "the volume is open already");
	v->error.message[0] = '\0';
	status = mls_volume_open(&v->params, &v->volume, &v->error, sim_wake, &waiter);
	SIM_REQUIRE(!waiter.done, "an open ended inside its call");
	if (status == 0) {
		status = sim_wait(&v->executor, &waiter, "an open");
	}
	if (status != 0) {
		v->volume = NULL;
	}
	return status;
}

int
sim_volume_format(struct sim_volume *v)
{
	int status;

	v->params.format = MLS_FORMAT_FORCE;
	status = sim_volume_open(v);
	v->params.format = MLS_FORMAT_NEVER;
	return status;
}

int
sim_volume_close(struct sim_volume *v)
{
	struct mls_volume *volume = v->volume;
	struct sim_waiter waiter = {0};

	for (unsigned i = 0; i < SIM_CHANNELS; i++) {
		if (v->channels[i] != NULL) {
			mls_channel_close(v->channels[i]);
			v->channels[i] = NULL;
		}
	}
	v->volume = NULL;
	mls_volume_close(volume, sim_wake, &waiter);
	sim_wait(&v->executor, &waiter, "a close");
	SIM_REQUIRE(v->device.in_flight == 0, "a close left requests at the base");
	return waiter.status;
}

/* The engine cannot be stopped dead, so it closes, and all that it did meanwhile is undone. */
void
sim_volume_crash(struct sim_volume *v, enum sim_loss loss)
{
	struct sim_image image = sim_device_crash_image(&v->device, loss, &v->executor.rng);
	struct sim_anchor *anchor = (struct sim_anchor *)v->params.anchor, before;

	if (anchor != NULL) {
		before = *anchor;
	}
	sim_volume_close(v);
	if (anchor != NULL) {
		*anchor = before;
	}
	sim_device_load(&v->device, &image);
	sim_image_free(&image);
}

struct mls_channel *
sim_volume_channel(struct sim_volume *v, unsigned index)
{
	if (v->threads[index] == NULL) {
		v->threads[index] = sim_thread_create(&v->executor);
	}
	if (v->channels[index] == NULL) {
		struct mls_port port = {v->threads[index], &v->device.queue};

		SIM_REQUIRE(mls_channel_open(v->volume, port, &v->channels[index]) == 0,
			    "no memory for a channel");
	}
	return v->channels[index];
}

static void
io_done(struct mls_io *io, int status)
{
	sim_wake(&SIM_OWNER(io, struct blocking_io, io)->waiter, status);
}

int
sim_volume_submit(struct sim_volume *v, unsigned channel, const struct mls_io *io)
{
	static const char *const names[] = {"a read", "a write", "an unmap", "a flush"};
	struct blocking_io request = {.io = *io};

	request.io.done = io_done;
	mls_channel_submit(sim_volume_channel(v, channel), &request.io);
	SIM_REQUIRE(!request.waiter.done, "%s ended inside its call", names[io->type]);
	return sim_wait(&v->executor, &request.waiter, names[io->type]);
}

static int
transfer(struct sim_volume *v, enum mls_io_type type, uint64_t offset, void *buf, uint64_t length)
{
	struct iovec iov = {buf, length};
	struct mls_io io = {.type = type, .offset = offset, .length = length};

	if (buf != NULL) {
		io.iov = &iov;
		io.iovcnt = 1;
	}
	return sim_volume_submit(v, 0, &io);
}

int
sim_volume_read(struct sim_volume *v, uint64_t offset, void *buf, uint64_t length)
{
	return transfer(v, MLS_IO_READ, offset, buf, length);
}

int
sim_volume_write(struct sim_volume *v, uint64_t offset, const void *buf, uint64_t length)
{
	return transfer(v, MLS_IO_WRITE, offset, (void *)buf, length);
}

int
sim_volume_unmap(struct sim_volume *v, uint64_t offset, uint64_t length)
{
	return transfer(v, MLS_IO_UNMAP, offset, NULL, length);
}

int
sim_volume_flush(struct sim_volume *v)
{
	return transfer(v, MLS_IO_FLUSH, 0, NULL, 0);
}

struct mls_call *
sim_volume_call(struct sim_volume *v)
{
	v->waiter = (struct sim_waiter){0};
	v->call = (struct mls_call){.done = sim_wake, .arg = &v->waiter};
	return &v->call;
}

int
sim_volume_wait(struct sim_volume *v)
{
	sim_wait(&v->executor, &v->waiter, "an admin call");
	v->error = v->call.error;
	return v->waiter.status;
}

int
sim_volume_check(struct sim_volume *v)
{
	mls_volume_check(v->volume, sim_volume_call(v));
	return sim_volume_wait(v);
}

struct mls_stats
sim_volume_stats(const struct sim_volume *v)
{
	struct mls_stats stats;

	mls_volume_get_stats(v->volume, &stats);
	return stats;
}

uint64_t
sim_volume_size(const struct sim_volume *v)
{
	struct mls_info info;

	mls_volume_get_info(v->volume, &info);
	return info.size_bytes;
}

static void
drop_data(void *device, enum mls_role role, uint64_t block, uint64_t count)
{
	if (role == MLS_ROLE_DATA) {
		sim_device_drop_payloads(device, block, count);
	}
}

void
sim_volume_drop_payloads(struct sim_volume *v)
{
	mls_volume_list_extents(v->volume, drop_data, &v->device);
}
