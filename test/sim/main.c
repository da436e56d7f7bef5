/* SPDX-License-Identifier: BSD-3-Clause */

/* mls_sim: runs the engine through the scenarios, from seeds. docs/testing.md describes it. */

#include <getopt.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "sim/scenarios.h"
#include "sim/seals.h"
#include "sim/secrets.h"
#include "sim/view.h"

/* The engine loops without polling if one scenario takes longer than this on a real clock. */
#define WATCHDOG_SECONDS 900u

struct scenario {
	const char *name;
	const char *promise;
	void (*run)(struct sim_rng *rng);
	bool chosen;
	uint64_t cases;
	double seconds;
};

struct options {
	uint64_t seed;
	uint64_t seeds;
	uint64_t seconds;
	uint64_t cases;
	bool everything;
};

static struct scenario g_scenarios[] = {
#define SCENARIO_ENTRY(id, text) {.name = #id, .promise = text, .run = scenario_##id},
	SCENARIOS(SCENARIO_ENTRY)
#undef SCENARIO_ENTRY
};

#define SCENARIOS_END (g_scenarios + SIM_COUNT(g_scenarios))

static const char g_usage[] =
	"Usage: mls_sim [OPTION...] [SCENARIO...]\n"
	"Runs the scenarios, or all of them, once for each seed.\n\n"
	"  --seed N       the first seed (default 1)\n"
	"  --seeds N      how many seeds (default 1)\n"
	"  --seconds N    go on to further seeds for this long\n"
	"  --cases N      go on until this many crash and tamper cases have run\n"
	"  --sample N     read every block in one case of N, and a sample in the rest (default 1)\n"
	"  --list         list the scenarios\n";

static char g_replay[PATH_MAX + 128];

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* A sanitizer's report must lead to the replay command too. */
__attribute__((visibility("default"))) const char *
__asan_default_options(void)
{
	return "abort_on_error=1:quarantine_size_mb=32:malloc_context_size=8";
}

__attribute__((visibility("default"))) const char *
__ubsan_default_options(void)
{
	return "abort_on_error=1:print_stacktrace=1";
}

static void
print_replay(int number)
{
	if (write(STDERR_FILENO, g_replay, strlen(g_replay)) < 0) {
		_exit(EXIT_FAILURE);
	}
	raise(number);
}

/* On a stack of its own, since a fiber's may be the one that overflowed. */
static void
catch_failures(void)
{
	static char stack[1 << 16];
	static const int signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGALRM, SIGTERM};
	struct sigaction action = {.sa_handler = print_replay,
				   .sa_flags = SA_RESETHAND | SA_ONSTACK};
	struct sigaction old;
	stack_t present;

	if (sigaltstack(NULL, &present) == 0 && (present.ss_flags & SS_DISABLE)) {
		sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
	}
	for (size_t i = 0; i < SIM_COUNT(signals); i++) {
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL) {
			sigaction(signals[i], &action, NULL);
		}
	}
}

static double
seconds_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static _Noreturn void
refuse(const char *what, const char *text)
{
	fprintf(stderr, "mls_sim: %s \"%s\"; see --help\n", what, text);
	exit(2);
}

static uint64_t
number(const char *text)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 10);
	if (text[0] < '0' || text[0] > '9' || *end != '\0' || errno != 0) {
		refuse("expected a number, not", text);
	}
	return value;
}

static void
choose(const char *name)
{
	for (struct scenario *scenario = g_scenarios; scenario < SCENARIOS_END; scenario++) {
		if (strcmp(scenario->name, name) == 0) {
			scenario->chosen = true;
			return;
		}
	}
	refuse("there is no scenario", name);
}

static struct options
parse(int argc, char **argv)
{
	static const struct option known[] = {
		{"seed", required_argument, NULL, 's'},	   {"seeds", required_argument, NULL, 'n'},
		{"seconds", required_argument, NULL, 't'}, {"cases", required_argument, NULL, 'c'},
		{"sample", required_argument, NULL, 'p'},  {"list", no_argument, NULL, 'l'},
		{"help", no_argument, NULL, 'h'},	   {0},
	};
	struct options options = {.seed = 1, .seeds = 1};
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		switch (option) {
		case 's':
			options.seed = number(optarg);
			break;
		case 'n':
			options.seeds = number(optarg);
			break;
		case 't':
			options.seconds = number(optarg);
			break;
		case 'c':
			options.cases = number(optarg);
			break;
		case 'p':
			g_full_view_odds = number(optarg);
			break;
		case 'l':
			for (struct scenario *s = g_scenarios; s < SCENARIOS_END; s++) {
				printf("%-17s %s\n", s->name, s->promise);
			}
			exit(0);
		default:
			fputs(g_usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? 0 : 2);
		}
	}
	options.everything = optind == argc;
	while (optind < argc) {
		choose(argv[optind++]);
	}
	return options;
}

static void
run(struct scenario *scenario, const char *program, uint64_t seed)
{
	struct sim_rng rng = {sim_mix(seed)};
	double start = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t cases = tally_cases();

	for (const char *c = scenario->name; *c != '\0'; c++) {
		rng.state = sim_mix(rng.state + *c);
	}
	snprintf(g_replay, sizeof(g_replay), "Replay: %s --seed %" PRIu64 " --sample %u %s\n",
		 program, seed, g_full_view_odds, scenario->name);
	alarm(WATCHDOG_SECONDS);
	pattern_reset();
	scenario->run(&rng);
	seals_reset();
	secrets_require_none();
	scenario->cases += tally_cases() - cases;
	scenario->seconds += seconds_of(CLOCK_PROCESS_CPUTIME_ID) - start;
}

int
main(int argc, char **argv)
{
	struct options options = parse(argc, argv);
	double end = seconds_of(CLOCK_MONOTONIC) + options.seconds;
	uint64_t seeds = 0;

	/*
	 * Each case opens a volume. Memory that went back to the kernel would be faulted in anew.
	 */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 512 << 20);
	catch_failures();
	do {
		for (struct scenario *s = g_scenarios; s < SCENARIOS_END; s++) {
			if (s->chosen || options.everything) {
				run(s, argv[0], options.seed + seeds);
			}
		}
	} while (++seeds < options.seeds || tally_cases() < options.cases ||
		 seconds_of(CLOCK_MONOTONIC) < end);

	for (struct scenario *s = g_scenarios; s < SCENARIOS_END; s++) {
		if (s->chosen || options.everything) {
			printf("%-17s %9" PRIu64 " cases %7.1f s\n", s->name, s->cases, s->seconds);
		}
	}
	if (options.everything && tally_report() > 0) {
		fprintf(stderr, "mls_sim: what is counted 0 above was never reached\n");
		return EXIT_FAILURE;
	}
	printf("Seeds %" PRIu64 " to %" PRIu64 " passed: %" PRIu64 " crash and tamper cases.\n",
	       options.seed, options.seed + seeds - 1, tally_cases());
	return 0;
}
