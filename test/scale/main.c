/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdio.h>

#include "scale/cases.h"

static const struct {
	const char *name;
	void (*run)(void);
} g_cases[] = {
	{"large_index", case_large_index},
	{"amplification_20g", case_amplification_20g},
	{"aged", case_aged},
	{"placements", case_placements},
	{"one_client", case_one_client},
	{"reopenings", case_reopenings},
	{"overwrites", case_overwrites},
	{"amplification_2g", case_amplification_2g},
	{"usable_share", case_usable_share},
	{"flush_cost", case_flush_cost},
	{"unmap_cost", case_unmap_cost},
	{"unmap_flood", case_unmap_flood},
	{"petabyte", case_petabyte},
	{"bad_wal_block", case_bad_wal_block},
	{"bad_sparse_leaf", case_bad_sparse_leaf},
};

static const char *g_case;
static bool g_missed;

void
figure(const char *name, double value)
{
	printf("%s.%s %.6g\n", g_case, name, value);
}

static void
judge(const char *name, double value, bool met, const char *side, double limit)
{
	figure(name, value);
	if (!met) {
		fprintf(stderr, "FAILED: %s.%s must be at %s %.6g\n", g_case, name, side, limit);
		g_missed = true;
	}
}

void
at_most(const char *name, double value, double limit)
{
	judge(name, value, value <= limit, "most", limit);
}

void
at_least(const char *name, double value, double limit)
{
	judge(name, value, value >= limit, "least", limit);
}

/* One case to a process, so that the resident set is that case's. */
int
main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (size_t i = 0; i < SIM_COUNT(g_cases); i++) {
		if (argc == 1) {
			puts(g_cases[i].name);
		} else if (argc == 2 && strcmp(argv[1], g_cases[i].name) == 0) {
			g_case = argv[1];
			g_cases[i].run();
			return g_missed;
		}
	}
	if (argc > 1) {
		fprintf(stderr, "Usage: mls_scale [CASE]\nWith no case, lists them.\n");
		return 2;
	}
	return 0;
}
