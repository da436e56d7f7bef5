/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A volume on a simulated device, with calls that run the executor until they end:
 *
 *	sim_volume_init(&v, seed, SIM_TINY_BLOCKS, NULL);
 *	sim_volume_format(&v);
 *	sim_volume_write(&v, 0, data, 4096);
 *	sim_volume_crash(&v, SIM_TEAR);
 *	sim_volume_open(&v);
 *	sim_volume_fini(&v);
 *
 * Each returns the engine's status. Change `params`, `tuning` or `key` before an open.
 */

#ifndef SIM_VOLUME_H
#define SIM_VOLUME_H

#include "mls/admin.h"
#include "mls/io.h"
#include "support/anchor.h"
#include "support/device.h"

#define SIM_TINY_BLOCKS 2048u
#define SIM_CHANNELS 3u

/* Points into itself, so it must not move. */
struct sim_volume {
	struct sim_executor executor;
	struct sim_device device;
	struct mls_key key;
	/* A tiny geometry. Set `params.tuning` to NULL for the real one. */
	struct mls_tuning tuning;
	struct mls_volume_params params;
	/* NULL while closed. */
	struct mls_volume *volume;
	/* Why the last open or admin call failed. */
	struct mls_error error;
	struct mls_call call;
	struct sim_waiter waiter;
	/* The first is on the writer's thread, and the others have threads of their own. */
	struct mls_channel *channels[SIM_CHANNELS];
	struct mls_thread *threads[SIM_CHANNELS];
};

/* The same key for the same number. A volume starts with key 0. */
struct mls_key sim_key(unsigned number);

/* Sizes that put every mechanism to work on SIM_TINY_BLOCKS. */
struct mls_tuning sim_tiny_tuning(void);

/* The base is a copy of `image`, or blank if that is NULL. No two volumes should share a seed. */
void sim_volume_init(struct sim_volume *v, uint64_t seed, uint64_t blocks,
		     const struct sim_image *image);
/* Closes the volume if it is open. */
void sim_volume_fini(struct sim_volume *v);

int sim_volume_open(struct sim_volume *v);
/* Opens with MLS_FORMAT_FORCE. */
int sim_volume_format(struct sim_volume *v);
int sim_volume_close(struct sim_volume *v);

/* Loses the power and leaves the volume closed. An anchor must be a struct sim_anchor. */
void sim_volume_crash(struct sim_volume *v, enum sim_loss loss);

/* Opens a channel on first use. Closing the volume closes them all. */
struct mls_channel *sim_volume_channel(struct sim_volume *v, unsigned index);

/* Submits `io`, all but whose `done` is filled in. */
int sim_volume_submit(struct sim_volume *v, unsigned channel, const struct mls_io *io);
int sim_volume_read(struct sim_volume *v, uint64_t offset, void *buf, uint64_t length);
int sim_volume_write(struct sim_volume *v, uint64_t offset, const void *buf, uint64_t length);
int sim_volume_unmap(struct sim_volume *v, uint64_t offset, uint64_t length);
int sim_volume_flush(struct sim_volume *v);

/* For admin.h: `mls_volume_grow(v.volume, sim_volume_call(&v)); sim_volume_wait(&v)`. */
struct mls_call *sim_volume_call(struct sim_volume *v);
int sim_volume_wait(struct sim_volume *v);
int sim_volume_check(struct sim_volume *v);

struct mls_stats sim_volume_stats(const struct sim_volume *v);
uint64_t sim_volume_size(const struct sim_volume *v);

/* The device keeps no data written from now on, only metadata. Reads of that data fail. */
void sim_volume_drop_payloads(struct sim_volume *v);

#endif
