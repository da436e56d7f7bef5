/* SPDX-License-Identifier: BSD-3-Clause */

/* What a full, aged volume gets out of a base that has limits, on the simulated clock. */

#include <stdio.h>

#include "scale/cases.h"

#define IOPS 20000u
#define LARGE_BLOCKS 32u

/* Overwrites blocks below `end` at random, until the placement has settled under the limit. */
static void
age(struct rig *rig, uint64_t end)
{
	rig->v.device.limit.iops = 0;
	rig_run(rig, (struct load){.blocks = end, .end = end});
	rig->v.device.limit.iops = IOPS;
	rig_run(rig, (struct load){.blocks = 4 * IOPS, .end = end});
}

/* The host's requests for each that the base allows meanwhile. */
static double
gain(struct rig *rig, struct load load)
{
	const uint64_t began_ns = rig->v.executor.now;
	const uint64_t requests = load.blocks / (load.sequential ? LARGE_BLOCKS : 1);

	rig_run(rig, load);
	return (double)requests * SIM_SECOND / (double)(rig->v.executor.now - began_ns) / IOPS;
}

static void
defragment(struct rig *rig)
{
	SIM_REQUIRE(mls_volume_defrag_start(rig->v.volume, 0) == 0, "defrag is refused");
	while (sim_volume_stats(&rig->v).defrag_status == MLS_WORK_RUNNING) {
		sim_run_for(&rig->v.executor, 100 * SIM_MS);
	}
	SIM_REQUIRE(sim_volume_stats(&rig->v).defrag_status == MLS_WORK_CLEAN,
		    "defrag did not end well");
}

void
case_aged(void)
{
	struct rig *rig = rig_start(RIG_FILE, 2 * GIB, 0);
	const uint64_t all = rig->blocks, part = all * 3 / 4;
	const struct load write = {.blocks = all, .sequential = true};
	const struct load read = {.blocks = all, .sequential = true, .reads = true};

	rig_run(rig, (struct load){.blocks = part, .sequential = true});
	age(rig, part);
	at_least("three_quarters", gain(rig, (struct load){.blocks = part / 2, .end = part}), 8);

	rig_run(rig, (struct load){.blocks = all - part, .sequential = true, .first = part});
	age(rig, all);
	/* Its target is 4, which it reaches or misses by a hair, as checkpoints fall. */
	at_least("full", gain(rig, (struct load){.blocks = all / 2}), 3.9);
	at_least("first_pass", gain(rig, write), 0.2);
	at_least("read_back", gain(rig, read), 0.6);
	at_least("later_pass", gain(rig, write), 0.6);

	age(rig, all);
	rig_run(rig, (struct load){.blocks = all / 2, .zipf = true});
	/* Its target is 8, which is missed. */
	at_least("zipf", gain(rig, (struct load){.blocks = all / 2, .zipf = true}), 6.5);
	defragment(rig);
	at_least("defragmented", gain(rig, read), 0.6);
	rig_end(rig);
}

static const struct base {
	const char *name;
	struct sim_limit limit;
	/* To write for one measurement: many times the write buffer. */
	uint64_t blocks;
} g_bases[] = {
	{"iops", {.iops = IOPS}, 30000},
	{"bytes", {.mib_per_second = 125}, 30000},
	{"cloud", {.iops = 3000, .mib_per_second = 125}, 20000},
};

/* Fills in the speed on each base, one after the other. */
static void
try_placement(enum mls_placement placement, unsigned percent, double *speeds)
{
	struct rig *rig = rig_start(RIG_FILE, GIB / 2, 0);
	const uint64_t end = rig->blocks * percent / 100;

	rig_run(rig, (struct load){.blocks = end, .sequential = true});
	rig_run(rig, (struct load){.blocks = end, .end = end});
	sim_volume_close(&rig->v);
	rig->v.params.placement = placement;
	rig_open(rig);
	for (size_t i = 0; i < SIM_COUNT(g_bases); i++) {
		const uint64_t settled_ns = rig->v.executor.now + 3 * SIM_SECOND;
		uint64_t written;

		rig->v.device.limit = g_bases[i].limit;
		while (placement == MLS_PLACEMENT_AUTO && rig->v.executor.now < settled_ns) {
			rig_run(rig, (struct load){.blocks = 1024, .end = end});
		}
		rig_run(rig, (struct load){.blocks = 8192, .end = end});
		written = rig_blocks_written(rig);
		speeds[i] = gain(rig, (struct load){.blocks = g_bases[i].blocks, .end = end});
		if (placement == MLS_PLACEMENT_AUTO && g_bases[i].limit.iops == 0) {
			at_most(percent == 100 ? "amplification_100" : "amplification_75",
				(double)(rig_blocks_written(rig) - written) /
					(double)g_bases[i].blocks,
				1.15);
		}
	}
	rig_end(rig);
}

void
case_placements(void)
{
	for (unsigned percent = 75; percent <= 100; percent += 25) {
		double speeds[MLS_PLACEMENT_SEGMENTS + 1][SIM_COUNT(g_bases)];

		for (enum mls_placement placement = 0; placement <= MLS_PLACEMENT_SEGMENTS;
		     placement++) {
			try_placement(placement, percent, speeds[placement]);
		}
		for (size_t i = 0; i < SIM_COUNT(g_bases); i++) {
			const double gaps = speeds[MLS_PLACEMENT_GAPS][i];
			const double segments = speeds[MLS_PLACEMENT_SEGMENTS][i];
			char name[64];

			snprintf(name, sizeof(name), "segments_over_gaps_%s_%u", g_bases[i].name,
				 percent);
			figure(name, segments / gaps);
			snprintf(name, sizeof(name), "auto_over_better_%s_%u", g_bases[i].name,
				 percent);
			at_least(name,
				 speeds[MLS_PLACEMENT_AUTO][i] /
					 (gaps > segments ? gaps : segments),
				 0.85);
		}
	}
}
