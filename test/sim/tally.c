/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/tally.h"

#include <inttypes.h>
#include <stdio.h>

#include "support/fail.h"

/* Fewer would leave out a level that has one above it and one below. */
#define MIN_LEVELS 3u

struct tally g_tally;

void
tally_add_stats(const struct mls_stats *stats)
{
#define ADD(name, text) g_tally.name += stats->name;
	TALLY_ENGINE(ADD)
#undef ADD
	g_tally.failed_volumes += stats->state == MLS_STATE_FAILED;
	g_tally.fenced_volumes += stats->state == MLS_STATE_FENCED;
	for (unsigned i = 0; i < MLS_MAX_LEVELS; i++) {
		g_tally.level_compactions[i] += stats->level_compactions[i];
		if (stats->level_compactions[i] > 0) {
			g_tally.levels = SIM_MAX(g_tally.levels, i + 1);
		}
	}
}

uint64_t
tally_cases(void)
{
	return g_tally.crash_cases + g_tally.tamper_cases;
}

static unsigned
report(uint64_t count, const char *text)
{
	printf("%14" PRIu64 "  %s\n", count, text);
	return count == 0;
}

unsigned
tally_report(void)
{
	unsigned missed = 0;

#define REPORT(name, text) missed += report(g_tally.name, text);
	TALLY_OWN(REPORT)
	TALLY_ENGINE(REPORT)
#undef REPORT
	for (unsigned i = 0; i < SIM_MAX(g_tally.levels, MIN_LEVELS); i++) {
		char text[40];

		snprintf(text, sizeof(text), "compactions into level %u", i);
		missed += report(g_tally.level_compactions[i], text);
	}
	return missed;
}
