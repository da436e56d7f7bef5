/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The host's half of rig.h. A block holds its stamp in its first word, and its address in its last.
 */

#include <math.h>
#include <stdlib.h>

#include "scale/rig.h"

#define DEPTH 32u
#define LONGEST 32u
#define WORDS (MLS_BLOCK_SIZE / sizeof(uint64_t))

struct slot {
	struct mls_io io;
	struct iovec iov;
	struct host *host;
	uint64_t data[LONGEST][WORDS];
};

struct host {
	struct rig *rig;
	struct load load;
	uint64_t written;
	unsigned busy;
	bool progressed;
	struct slot slots[DEPTH];
};

void
rig_remember(struct rig *rig)
{
	rig->stamps = sim_alloc(rig->blocks * sizeof(*rig->stamps));
}

static void
stamp(struct rig *rig, uint64_t block, uint64_t *data)
{
	data[0] = ++rig->last_stamp;
	data[WORDS - 1] = block;
	if (rig->stamps) {
		rig->stamps[block] = rig->last_stamp;
	}
}

static void
forget(struct rig *rig, uint64_t block, uint64_t count)
{
	if (rig->stamps) {
		memset(rig->stamps + block, 0, count * sizeof(*rig->stamps));
	}
}

/* Two requests in flight for one block could land in either order. */
static bool
collides(const struct host *host, uint64_t block, uint64_t count)
{
	for (const struct slot *slot = host->slots; slot < host->slots + DEPTH; slot++) {
		if (block * MLS_BLOCK_SIZE < slot->io.offset + slot->io.length &&
		    slot->io.offset < (block + count) * MLS_BLOCK_SIZE) {
			return true;
		}
	}
	return false;
}

/* By the inverse of the continuous law, which is close but for the first few blocks. */
static uint64_t
pick_block(struct host *host, uint64_t count)
{
	const uint64_t choices = (host->load.end ? host->load.end : host->rig->blocks) - count + 1;
	const uint64_t drawn = sim_below(&host->rig->rng, choices);
	const double low = pow(0.5, 0.01), high = pow((double)choices + 0.5, 0.01);

	if (!host->load.zipf) {
		return drawn;
	}
	return (uint64_t)(pow(low + (high - low) * ((double)drawn + 0.5) / (double)choices, 100) -
			  0.5);
}

static void
plan_change(struct host *host, struct slot *slot)
{
	const struct load *load = &host->load;
	struct rig *rig = host->rig;
	uint64_t block = load->first + host->written,
		 count = SIM_MIN(LONGEST, load->blocks - host->written);

	if (!load->sequential) {
		do {
			count = 1 + sim_below(&rig->rng, load->longest);
			block = pick_block(host, count);
		} while (rig->stamps && collides(host, block, count));
	}
	slot->io.offset = block * MLS_BLOCK_SIZE;
	slot->io.length = count * MLS_BLOCK_SIZE;
	if (load->unmap_odds != 0 && sim_one_in(&rig->rng, load->unmap_odds)) {
		slot->io.type = MLS_IO_UNMAP;
		forget(rig, block, count);
		return;
	}
	slot->io.type = load->reads ? MLS_IO_READ : MLS_IO_WRITE;
	for (uint64_t i = 0; i < count && !load->reads; i++) {
		stamp(rig, block + i, slot->data[i]);
	}
	host->written += count;
}

/* Ends one request and submits the next. */
static void
next_request(struct mls_io *io, int status)
{
	struct slot *slot = SIM_OWNER(io, struct slot, io);
	struct host *host = slot->host;
	struct rig *rig = host->rig;

	SIM_REQUIRE(status == 0, "a request of type %d gave %d: %s", io->type, status,
		    sim_volume_stats(&rig->v).last_error.message);
	host->progressed = true;
	io->offset = io->length = 0;
	if (host->written >= host->load.blocks) {
		host->busy--;
		return;
	}
	if (host->load.flush_odds != 0 && sim_one_in(&rig->rng, host->load.flush_odds)) {
		io->type = MLS_IO_FLUSH;
	} else {
		plan_change(host, slot);
	}
	mls_channel_submit(sim_volume_channel(&rig->v, 0), io);
}

void
rig_run(struct rig *rig, struct load load)
{
	struct host *host = sim_alloc(sizeof(*host));

	host->rig = rig;
	host->load = load;
	host->busy = DEPTH;
	for (struct slot *slot = host->slots; slot < host->slots + DEPTH; slot++) {
		slot->host = host;
		slot->iov = (struct iovec){slot->data, sizeof(slot->data)};
		slot->io = (struct mls_io){.iov = &slot->iov, .iovcnt = 1, .done = next_request};
		next_request(&slot->io, 0);
	}
	while (host->busy > 0) {
		host->progressed = false;
		sim_run_until(&rig->v.executor, &host->progressed, "any request");
	}
	free(host);
}

void
rig_fill(struct rig *rig)
{
	rig_run(rig, (struct load){.blocks = rig->blocks, .sequential = true});
}

void
rig_write(struct rig *rig, uint64_t block)
{
	uint64_t data[WORDS] = {0};

	stamp(rig, block, data);
	SIM_REQUIRE(sim_volume_write(&rig->v, block * MLS_BLOCK_SIZE, data, sizeof(data)) == 0,
		    "the write of block %" PRIu64 " failed", block);
}

void
rig_unmap(struct rig *rig, uint64_t block, uint64_t count)
{
	forget(rig, block, count);
	SIM_REQUIRE(sim_volume_unmap(&rig->v, block * MLS_BLOCK_SIZE, count * MLS_BLOCK_SIZE) == 0,
		    "the unmap at block %" PRIu64 " failed", block);
}

void
rig_flush(struct rig *rig)
{
	SIM_REQUIRE(sim_volume_flush(&rig->v) == 0, "a flush failed");
}

uint32_t
rig_read(struct rig *rig, uint64_t block)
{
	uint64_t data[WORDS];

	SIM_REQUIRE(sim_volume_read(&rig->v, block * MLS_BLOCK_SIZE, data, sizeof(data)) == 0,
		    "the read of block %" PRIu64 " failed", block);
	SIM_REQUIRE(data[WORDS - 1] == (data[0] != 0 ? block : 0),
		    "block %" PRIu64 " holds another's data", block);
	return data[0];
}

void
rig_verify(struct rig *rig)
{
	for (uint64_t block = 0; block < rig->blocks; block++) {
		uint32_t found = rig_read(rig, block);

		SIM_REQUIRE(found == rig->stamps[block], "block %" PRIu64 " holds write %u, not %u",
			    block, found, rig->stamps[block]);
	}
	SIM_REQUIRE(sim_volume_check(&rig->v) == 0, "check: %s", rig->v.error.message);
}
