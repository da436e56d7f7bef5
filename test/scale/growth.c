/* SPDX-License-Identifier: BSD-3-Clause */

/* What must not grow with a volume's size or its age: memory, and the work of an open. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "l2_index/memtable.h"
#include "scale/cases.h"

#define CACHE_MIB 8u
#define REOPENINGS 10000u
/* On the smallest base a receipt outlasts 4,096 opens. */
#define RECEIPT_AGE 4000u
#define STRETCH 2000u

static double
in_mib(uint64_t blocks)
{
	return (double)blocks * MLS_BLOCK_SIZE / MIB;
}

/* The most that this program has had resident. getrusage() would count its parent's peak too. */
static double
peak_mib(void)
{
	static const char field[] = "VmHWM:";
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	double kib = 0;

	SIM_REQUIRE(status != NULL, "cannot open /proc/self/status");
	while (fgets(line, sizeof(line), status)) {
		if (strncmp(line, field, strlen(field)) == 0) {
			kib = strtod(line + strlen(field), NULL);
		}
	}
	fclose(status);
	SIM_REQUIRE(kib > 0, "/proc/self/status lacks %s", field);
	return kib / KIB;
}

static double
memory_limit_mib(const struct rig *rig)
{
	const uint64_t base_bytes = rig->v.device.blocks * MLS_BLOCK_SIZE;

	return 64.0 * (double)base_bytes / TIB + CACHE_MIB + 128;
}

/* Returns the MiB that the open read. */
static double
measure_open(struct rig *rig)
{
	const uint64_t before = rig_blocks_read(rig);

	rig_open(rig);
	return in_mib(rig_blocks_read(rig) - before);
}

static double
kill_and_open(struct rig *rig)
{
	rig_kill(rig);
	return measure_open(rig);
}

void
case_large_index(void)
{
	struct rig *rig = rig_start(RIG_HOLLOW, 16 * GIB, CACHE_MIB);
	double early, most_read = 0;
	uint64_t most_replayed = 0;
	struct mls_stats stats;

	rig_fill(rig);
	rig_run(rig, (struct load){.blocks = rig->blocks / 3});
	early = peak_mib();
	rig_run(rig, (struct load){.blocks = rig->blocks * 2 / 3});
	stats = sim_volume_stats(&rig->v);
	at_least("index_over_cache", (double)stats.space_reserved_used_bytes / (CACHE_MIB * MIB),
		 15);
	at_most("counted_mib", (double)(stats.memory_cache_bytes + stats.memory_other_bytes) / MIB,
		memory_limit_mib(rig));
	at_most("resident_growth", peak_mib() / early, 1.1);

	/* Kills at several points between two checkpoints. */
	for (unsigned i = 0; i < 5; i++) {
		double mib;

		rig_run(rig, (struct load){.blocks = MLS_MAX_MEMTABLE_ENTRIES / 4});
		rig_flush(rig);
		mib = kill_and_open(rig);
		most_read = SIM_MAX(most_read, mib);
		most_replayed =
			SIM_MAX(most_replayed, sim_volume_stats(&rig->v).index_replayed_records);
	}
	at_most("replayed_records", (double)most_replayed, 2 * MLS_MAX_MEMTABLE_ENTRIES);
	at_most("open_read_mib", most_read, 64);
	at_most("resident_mib", peak_mib(), memory_limit_mib(rig));
	figure("limit_mib", memory_limit_mib(rig));
	rig_end(rig);
}

static int
check_receipt(struct rig *rig, const char *receipt)
{
	mls_volume_check_receipt(rig->v.volume, receipt, sim_volume_call(&rig->v));
	return sim_volume_wait(&rig->v);
}

struct peaks {
	double reserve;
	/* MiB read by an open, and by one that has to re-encrypt to be rid of keys. */
	double open_read;
	double shedding_read;
	unsigned sheddings;
	double resident;
};

/* Each open leaves a block under a key of its own, which is the most that it can leave behind. */
static void
reopen_once(struct rig *rig, unsigned number, struct peaks *peaks)
{
	struct mls_stats stats;
	double mib;

	rig_write(rig, number % rig->blocks);
	if (number % 2 == 0) {
		rig_flush(rig);
		rig_kill(rig);
	} else {
		SIM_REQUIRE(sim_volume_close(&rig->v) == 0, "close %u failed", number);
	}
	mib = measure_open(rig);
	stats = sim_volume_stats(&rig->v);
	if (stats.written_rekey_bytes > 0) {
		peaks->shedding_read = SIM_MAX(peaks->shedding_read, mib);
		peaks->sheddings++;
	} else {
		peaks->open_read = SIM_MAX(peaks->open_read, mib);
	}
	peaks->reserve = SIM_MAX(peaks->reserve, (double)stats.space_reserved_used_bytes /
							 (double)stats.space_reserved_bytes);
	peaks->resident = peak_mib();
}

void
case_reopenings(void)
{
	static char receipts[REOPENINGS][MLS_RECEIPT_SIZE];
	struct rig *rig = rig_start(RIG_FILE, MLS_MIN_BASE_BYTES, 0);
	struct peaks peaks[REOPENINGS / STRETCH] = {0};
	const struct peaks *last = &peaks[SIM_COUNT(peaks) - 1], *before = last - 1;
	uint64_t most_keys = 0;

	memset(receipts, 0, sizeof(receipts));
	rig_remember(rig);
	for (unsigned i = 0; i < REOPENINGS; i++) {
		mls_volume_get_receipt(rig->v.volume, receipts[i]);
		reopen_once(rig, i, &peaks[i / STRETCH]);
		SIM_REQUIRE(check_receipt(rig, receipts[i - SIM_MIN(i, RECEIPT_AGE)]) == 0,
			    "after open %u: %s", i, rig->v.error.message);
		most_keys = SIM_MAX(most_keys, sim_volume_stats(&rig->v).keys_data_keys);
	}
	SIM_REQUIRE(check_receipt(rig, receipts[0]) == -ESTALE &&
			    strstr(rig->v.error.message, "expired"),
		    "the lineage keeps every open");
	at_most("data_keys", (double)most_keys, 128);
	at_most("reserve_share", last->reserve, 0.5);
	at_most("open_read_mib", last->open_read, 2);
	at_most("open_read_growth",
		last->open_read / SIM_MAX(before->open_read, before[-1].open_read), 1.1);
	at_most("shedding_share", (double)last->sheddings / STRETCH, 1.0 / 32);
	at_most("shedding_read_mib", last->shedding_read, 8);
	/* The index and its cache grow until every block has been written. */
	at_most("resident_growth", last->resident / before[-1].resident, 1.15);
	rig_verify(rig);
	rig_end(rig);
}

void
case_petabyte(void)
{
	struct rig *rig = rig_start(RIG_FILE, MLS_MAX_BASE_BYTES, CACHE_MIB);
	const uint64_t step = (rig->blocks - 1) / 1000, first = rig->blocks - 1 - 1000 * step;

	at_most("format_mib", in_mib(rig_blocks_written(rig)), 16);
	at_least("percent", 100.0 * (double)sim_volume_size(&rig->v) / MLS_MAX_BASE_BYTES, 85);
	for (uint32_t i = 0; i <= 1000; i++) {
		rig_write(rig, first + i * step);
	}
	rig_flush(rig);
	at_most("open_read_mib", kill_and_open(rig), 16);
	for (uint32_t i = 0; i <= 1000; i++) {
		SIM_REQUIRE(rig_read(rig, first + i * step) == i + 1, "write %u is lost", i);
	}
	SIM_REQUIRE(rig_read(rig, rig->blocks - 2) == 0, "a hole holds data");
	at_most("resident_mib", peak_mib(), memory_limit_mib(rig));
	rig_end(rig);
}
