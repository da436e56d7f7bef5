/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A base with a volatile cache and faults. Requests take a random time, so they end in any order,
 * and a read sees the disk as it is at its end. One that breaks mls/device.h ends the run.
 */

#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "mls/device.h"
#include "support/executor.h"
#include "support/image.h"
#include "support/limit.h"

#define SIM_SECTOR 512u
#define SIM_SECTORS_PER_BLOCK (MLS_BLOCK_SIZE / SIM_SECTOR)
#define SIM_FOREVER UINT64_MAX
#define SIM_MAX_FAULTS 8u
#define SIM_OP(op) (1u << (op))
#define SIM_ANY_OP 0xfu

enum sim_fault_kind {
	/* -EIO. Part of a write may land. What a flush covered may stay volatile for good. */
	SIM_FAULT_FAIL,
	/* Takes up to two seconds. */
	SIM_FAULT_DELAY,
	/* Claims success and does nothing. */
	SIM_FAULT_IGNORE,
	/* A read gets one bit flipped; the disk keeps the right one. */
	SIM_FAULT_GARBLE,
	/* A read gets the blocks of sim_device.other. */
	SIM_FAULT_SUBSTITUTE,
	/* A write gets -EIO. Its blocks in the range stay as they were, and its others may land. */
	SIM_FAULT_REFUSE,
	/* A read gets noise for each of its blocks in the range; the disk keeps the right ones. */
	SIM_FAULT_SCRAMBLE,
};

struct sim_fault {
	enum sim_fault_kind kind;
	/*
	 * It concerns these SIM_OP() and, unless `count` is 0, only requests that touch the range.
	 */
	unsigned ops;
	uint64_t block;
	uint64_t count;
	/* It lets `skip` such requests pass, then strikes `times` times, or SIM_FOREVER. */
	uint64_t skip;
	uint64_t times;
	/* Unless it is 0, the fault passes when sim_executor.now reaches this. */
	uint64_t until_ns;
};

/* What becomes of the writes that are in flight or unflushed when the power goes. */
enum sim_loss {
	SIM_LOSE_ALL,
	SIM_LOSE_NONE,
	/* The latest alone survives: the case that finds a missing flush. */
	SIM_KEEP_LAST,
	SIM_LOSE_ONE,
	SIM_KEEP_SOME,
	/* As SIM_KEEP_SOME, and in any order, torn at sectors. */
	SIM_TEAR,
	SIM_LOSSES,
};

struct sim_change;
struct sim_buffer;

struct sim_device {
	/* Change `base.can_flush` and `base.can_unmap`, both true at first, before any request. */
	struct mls_device base;
	/* Serves every thread. */
	struct mls_device_queue queue;
	struct sim_executor *executor;
	/* May be changed at any time, as may `latency_ns`, the longest that a request takes. */
	uint64_t blocks;
	uint64_t latency_ns;
	/* The wait for a turn under these comes on top. None at first. */
	struct sim_limit limit;
	/* What reads see. Change it only through sim_device_poke. */
	struct sim_image image;
	struct sim_image other;
	/* This many allocations succeed; SIM_FOREVER at first. */
	uint64_t allocs_left;

	/* `on_submit` sees each request first. `on_end` runs between polls, just before `done`. */
	void (*on_submit)(void *arg, const struct mls_device_request *request);
	void (*on_end)(void *arg, const struct mls_device_request *request);
	void *hook_arg;

	/* By enum mls_device_op. */
	uint64_t requests[4];
	uint64_t request_blocks[4];
	/* Calls of sim_device_load. */
	uint64_t loads;
	uint64_t faults_struck;
	uint64_t allocated_bytes;
	unsigned in_flight;

	struct sim_image durable;
	struct sim_change *changes;
	size_t change_count;
	size_t change_room;
	uint64_t clock;
	struct sim_fault faults[SIM_MAX_FAULTS];
	unsigned fault_count;
	struct sim_buffer *buffers;
	size_t buffer_count;
	struct mls_range *dropped;
	size_t dropped_count;
};

/* Starts from a copy of `image`, or from zeroes if that is NULL. */
void sim_device_init(struct sim_device *device, struct sim_executor *executor, uint64_t blocks,
		     const struct sim_image *image);

/* No request may be in flight, and no buffer allocated. */
void sim_device_fini(struct sim_device *device);

/* What the disk would hold if the power went now. The device goes on as if it had not. */
struct sim_image sim_device_crash_image(const struct sim_device *device, enum sim_loss loss,
					struct sim_rng *rng);

/* Replaces the contents with a copy of `image`, durably. No request may be in flight. */
void sim_device_load(struct sim_device *device, const struct sim_image *image);

/*
 * As sim_device_load, from a device whose user has died with the power still on: what was
 * unflushed there is unflushed here, and what was in flight has landed or never will.
 */
void sim_device_inherit(struct sim_device *device, const struct sim_device *from);

/* Loses the power in place. No request may be in flight. */
void sim_device_power_cycle(struct sim_device *device, enum sim_loss loss);

/* Changes a block behind the engine's back, durably. NULL is zeroes. */
void sim_device_poke(struct sim_device *device, uint64_t block, const void *bytes);
void sim_device_flip_bit(struct sim_device *device, uint64_t block, unsigned bit);

void sim_device_add_fault(struct sim_device *device, struct sim_fault fault);
/* These blocks refuse every write, until the faults are cleared. They can still be read. */
void sim_device_refuse_writes(struct sim_device *device, uint64_t block, uint64_t count);
void sim_device_clear_faults(struct sim_device *device);

/* Writes to these blocks succeed from now on but are not kept, so a huge volume is cheap. */
void sim_device_drop_payloads(struct sim_device *device, uint64_t block, uint64_t count);

#endif
