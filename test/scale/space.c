/* SPDX-License-Identifier: BSD-3-Clause */

/* What a volume takes of its base, and what writes, flushes and unmaps cost there. */

#include "scale/cases.h"

#define PAIRS 10000u
#define FLOODS 10u
#define FLOOD_UNMAPS 10000u

void
case_usable_share(void)
{
	double least = 1;

	/* Steps of an eighth and a block meet every change of geometry at an awkward size. */
	for (uint64_t bytes = 2 * GIB; bytes < 16 * TIB;
	     bytes += (bytes / MLS_BLOCK_SIZE / 8 + 1) * MLS_BLOCK_SIZE) {
		struct rig *rig = rig_start(RIG_FILE, bytes, 0);

		least = SIM_MIN(least, (double)sim_volume_size(&rig->v) / (double)bytes);
		rig_end(rig);
	}
	at_least("percent", 100 * least, 85);
}

/* The spare is a tenth, so it is used up five times before the count starts. */
static void
measure_amplification(uint64_t base_bytes, unsigned passes)
{
	struct rig *rig = rig_start(RIG_HOLLOW, base_bytes, 0);
	const uint64_t blocks = passes * rig->blocks;
	uint64_t before;

	rig_fill(rig);
	rig_run(rig, (struct load){.blocks = rig->blocks / 2});
	rig_flush(rig);
	before = rig_blocks_written(rig);
	rig_run(rig, (struct load){.blocks = blocks});
	rig_flush(rig);
	at_most("ratio", (double)(rig_blocks_written(rig) - before) / (double)blocks, 1.15);
	rig_end(rig);
}

void
case_amplification_2g(void)
{
	measure_amplification(2 * GIB, 3);
}

void
case_amplification_20g(void)
{
	measure_amplification(20 * GIB, 1);
}

static void
measure_pairs(struct rig *rig, const char *kib, const char *flushes_each)
{
	const uint64_t *flushes = &rig->v.device.requests[MLS_DEVICE_FLUSH];
	const uint64_t written = rig_blocks_written(rig), flushed = *flushes;

	for (unsigned i = 0; i < PAIRS; i++) {
		rig_write(rig, sim_below(&rig->rng, rig->blocks));
		rig_flush(rig);
	}
	at_most(kib, 4.0 * (double)(rig_blocks_written(rig) - written) / PAIRS, 28);
	at_most(flushes_each, (double)(*flushes - flushed) / PAIRS, 2);
}

void
case_flush_cost(void)
{
	struct rig *rig = rig_start(RIG_SIMULATED, 128 * MIB, 0);

	rig_remember(rig);
	measure_pairs(rig, "kib", "flushes");
	rig_fill(rig);
	rig_flush(rig);
	sim_run_for(&rig->v.executor, 5 * SIM_SECOND);
	measure_pairs(rig, "kib_when_full", "flushes_when_full");
	rig_kill(rig);
	rig_open(rig);
	rig_verify(rig);
	rig_end(rig);
}

void
case_overwrites(void)
{
	struct rig *rig = rig_start(RIG_SIMULATED, MLS_MIN_BASE_BYTES, 0);

	rig_remember(rig);
	rig_fill(rig);
	for (unsigned pass = 1; pass <= 100; pass++) {
		/* Every other pass has no unmaps, and so runs on a volume that is wholly full. */
		rig_run(rig, (struct load){.blocks = rig->blocks,
					   .longest = 1u << pass % 5,
					   .flush_odds = pass % 3 * 200,
					   .unmap_odds = pass % 2 * 16});
		if (pass % 10 == 5) {
			rig_unmap(rig, sim_below(&rig->rng, rig->blocks / 2), rig->blocks / 3);
			rig_flush(rig);
			rig_kill(rig);
			rig_open(rig);
		}
		if (pass % 5 == 0) {
			rig_verify(rig);
		}
		if (pass % 2 == 1) {
			rig_fill(rig);
		}
	}
	at_least("passes", (double)rig->last_stamp / (double)rig->blocks, 100);
	rig_end(rig);
}

/* Blocks moved to or from the base, and index blocks looked at in memory. */
static uint64_t
work(const struct rig *rig)
{
	const struct mls_stats stats = sim_volume_stats(&rig->v);

	return rig_blocks_read(rig) + rig_blocks_written(rig) + stats.cache_table_hits +
	       stats.cache_node_hits;
}

/* Counts until the space is back. */
static double
unmap_everything(uint64_t base_bytes, uint64_t mapped)
{
	struct rig *rig = rig_start(RIG_HOLLOW, base_bytes, 0);
	uint64_t cost;

	rig_run(rig, (struct load){.blocks = mapped});
	rig_flush(rig);
	cost = work(rig);
	rig_unmap(rig, 0, rig->blocks);
	rig_flush(rig);
	sim_run_for(&rig->v.executor, 5 * SIM_SECOND);
	cost = work(rig) - cost;
	SIM_REQUIRE(sim_volume_stats(&rig->v).space_live_bytes == 0, "an empty volume holds data");
	rig_end(rig);
	return (double)cost;
}

void
case_unmap_cost(void)
{
	at_most("nothing_in_4t", unmap_everything(4 * TIB, 0), 16);
	at_most("thousand_in_4g", unmap_everything(4 * GIB, 1000), 1000);
	at_most("thousand_in_4t", unmap_everything(4 * TIB, 1000), 1000);
	at_most("million_in_4t", unmap_everything(4 * TIB, 1000000), 1000000);
}

/* Returns the blocks written to the base. Writes between the unmaps keep some of it mapped. */
static uint64_t
flood(struct rig *rig, uint64_t longest)
{
	const uint64_t before = rig_blocks_written(rig);

	for (unsigned i = 0; i < FLOOD_UNMAPS; i++) {
		const uint64_t count = sim_between(&rig->rng, 1, longest);
		const uint64_t first = sim_below(&rig->rng, rig->blocks - count + 1);

		rig_unmap(rig, first, count);
		/* At once, since a later unmap would hide what this one left. */
		SIM_REQUIRE(rig_read(rig, first) == 0 && rig_read(rig, first + count - 1) == 0,
			    "an unmap at block %" PRIu64 " left data", first);
		if (i % 100 == 0) {
			rig_write(rig, sim_below(&rig->rng, rig->blocks));
		}
	}
	rig_flush(rig);
	return rig_blocks_written(rig) - before;
}

/* Each flood meets a full volume, with shorter unmaps than the one before. */
void
case_unmap_flood(void)
{
	struct rig *rig = rig_start(RIG_FILE, 256 * MIB, 0);
	uint64_t written = 0, memory = 0, when_full = 0;

	rig_remember(rig);
	for (uint64_t i = 0, longest = rig->blocks; i < FLOODS; i++, longest /= 3) {
		rig_fill(rig);
		rig_flush(rig);
		when_full = SIM_MAX(when_full, sim_volume_stats(&rig->v).memory_other_bytes);
		written += flood(rig, longest);
		memory = SIM_MAX(memory, sim_volume_stats(&rig->v).memory_other_bytes);
		rig_kill(rig);
		rig_open(rig);
		rig_verify(rig);
	}
	at_most("bytes_each", (double)written * MLS_BLOCK_SIZE / (FLOODS * FLOOD_UNMAPS),
		MLS_BLOCK_SIZE);
	at_most("memory_growth", (double)memory / (double)when_full, 1.5);
	rig_end(rig);
}
