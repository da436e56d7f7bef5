/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What background work costs one client that waits for each request, on a cloud disk and on the
 * simulated clock. Such a client has no queue with which to hold its share of the disk.
 */

#include "scale/cases.h"

#define IOPS 3000u
#define NO_WRITES UINT64_MAX
#define RUN_NS (20 * SIM_SECOND)
#define WINDOW_NS (2 * SIM_SECOND)
/* On an idle disk: its turn, and the rig's mean latency. */
#define READ_NS ((double)SIM_SECOND / IOPS + 50 * SIM_US)

/* Returns how many writes were flushed, each alone, in that time. */
static uint64_t
transact(struct rig *rig, uint64_t ns)
{
	const uint64_t end_ns = rig->v.executor.now + ns;
	uint64_t count = 0;

	for (; rig->v.executor.now < end_ns; count++) {
		rig_write(rig, sim_below(&rig->rng, rig->blocks));
		rig_flush(rig);
	}
	return count;
}

static struct rig *
start_aged(unsigned percent, enum mls_placement placement)
{
	struct rig *rig = rig_start(RIG_FILE, GIB / 2, 0);

	sim_volume_close(&rig->v);
	rig->v.params.placement = placement;
	rig_open(rig);
	rig->blocks = rig->blocks * percent / 100;
	rig_fill(rig);
	rig_run(rig, (struct load){.blocks = 2 * rig->blocks});
	rig->v.device.limit = (struct sim_limit){.iops = IOPS, .mib_per_second = 125};
	/* The placement follows the change of load. */
	transact(rig, 5 * SIM_SECOND);
	return rig;
}

/*
 * The share of the disk that random reads get, in the worst two seconds. One write follows so many
 * of them.
 */
static double
share_of_reads(struct rig *rig, uint64_t reads_per_write)
{
	uint64_t fewest = UINT64_MAX;
	uint64_t reads = 0;

	for (unsigned i = 0; i < RUN_NS / WINDOW_NS; i++) {
		const uint64_t end_ns = rig->v.executor.now + WINDOW_NS;
		const uint64_t before = reads;

		while (rig->v.executor.now < end_ns) {
			rig_read(rig, sim_below(&rig->rng, rig->blocks));
			if (++reads % reads_per_write == 0) {
				rig_write(rig, sim_below(&rig->rng, rig->blocks));
			}
		}
		fewest = SIM_MIN(fewest, reads - before);
	}
	return (double)fewest * READ_NS / WINDOW_NS;
}

static void
read_beside_tidying(void)
{
	struct rig *rig = start_aged(75, MLS_PLACEMENT_AUTO);
	const uint64_t before = sim_volume_stats(&rig->v).written_cleaner_bytes;

	at_least("beside_tidying", share_of_reads(rig, NO_WRITES), 0.85);
	at_least("tidied_mib",
		 (double)(sim_volume_stats(&rig->v).written_cleaner_bytes - before) / MIB, 16);
	rig_end(rig);
}

/* A full volume that has been read in order, so that an eighth of it is due to be put in order. */
static struct rig *
start_scattered(void)
{
	struct rig *rig = start_aged(100, MLS_PLACEMENT_AUTO);

	for (unsigned i = 0; i < 2; i++) {
		rig_run(rig, (struct load){.blocks = 16384, .sequential = true, .reads = true});
	}
	return rig;
}

/* It and the cleaner take a tenth each. A write ends a pass, and the next begins soon after. */
static void
read_beside_defragmentation(const char *name, uint64_t reads_per_write)
{
	struct rig *rig = start_scattered();

	at_least(name, share_of_reads(rig, reads_per_write), 0.75);
	/* Most of its time goes into waiting for the cleaner's first segments. */
	if (reads_per_write == NO_WRITES) {
		at_least("defragmented_mib",
			 (double)sim_volume_stats(&rig->v).defrag_moved_bytes / MIB, 1);
	}
	rig_end(rig);
}

/* The cleaner is pausing for the reads when each write comes, and the write must not wait for it.
 */
static void
flush_between_reads(const char *name, struct rig *rig)
{
	uint64_t longest_ns = 0;

	for (unsigned i = 0; i < 8; i++) {
		uint64_t began_ns;

		for (unsigned read = 0; read < IOPS; read++) {
			rig_read(rig, sim_below(&rig->rng, rig->blocks));
		}
		began_ns = rig->v.executor.now;
		transact(rig, 1);
		longest_ns = SIM_MAX(longest_ns, rig->v.executor.now - began_ns);
	}
	at_most(name, (double)longest_ns / SIM_MS, 200);
	rig_end(rig);
}

static double
count_transactions(enum mls_placement placement)
{
	struct rig *rig = start_aged(85, placement);
	const uint64_t count = transact(rig, RUN_NS);

	rig_end(rig);
	return (double)count;
}

void
case_one_client(void)
{
	read_beside_tidying();
	read_beside_defragmentation("beside_defrag", NO_WRITES);
	read_beside_defragmentation("beside_short_passes", IOPS / 2);
	flush_between_reads("flush_beside_defrag_ms", start_scattered());
	flush_between_reads("flush_beside_tidying_ms", start_aged(100, MLS_PLACEMENT_SEGMENTS));
	/* A write that is flushed alone is one request wherever it goes: cleaning gains nothing. */
	at_least("auto_over_gaps",
		 count_transactions(MLS_PLACEMENT_AUTO) / count_transactions(MLS_PLACEMENT_GAPS),
		 0.95);
}
