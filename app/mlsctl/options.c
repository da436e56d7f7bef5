/* SPDX-License-Identifier: BSD-3-Clause */

#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <strings.h>
#include <uuid/uuid.h>

#include "base/util.h"

/* What getopt_long returns for an operand, and for the first of our options. */
#define GETOPT_OPERAND 1
#define GETOPT_FIRST 256

static const struct option_spec {
	const char *name;
	/* NULL for a flag. */
	const char *argument;
	const char *help;
	/* The range of a numeric option. The engine may restrict it further. */
	uint64_t min, max;
} OPTIONS[OPT_COUNT] = {
	[OPT_KEY_FILE] = {"key-file", "FILE", .help = "a key of the volume; - is standard input"},
	[OPT_NEW_KEY_FILE] = {"new-key-file", "FILE", .help = "the key to add"},
	[OPT_OLD_KEY_FILE] = {"old-key-file", "FILE", .help = "the key to remove"},
	[OPT_KEY_NAME] = {"key-name", "NAME", .help = "the slot's label"},
	[OPT_ENCODING] = {"encoding", "NAME", .help = "hex (the default), base64 or raw"},
	[OPT_SIZE] = {"size", "SIZE", .help = "make the image file this large first: 512M, 20G, 4T",
		      MLS_MIN_BASE_BYTES, MLS_MAX_BASE_BYTES},
	[OPT_BLOCK_SIZE] = {"block-size", "BYTES", .help = "4096 (the default) or 512", 512, 4096},
	[OPT_SPARE_PERCENT] = {"spare-percent", "N",
			       .help = "share of the data area kept spare (10)", 5, 50},
	[OPT_UUID] = {"uuid", "UUID",
		      .help = "the volume's UUID: set by format, checked by the rest"},
	[OPT_RATE_MIB] = {"rate-mib", "N", .help = "at most N MiB per second; 0 is no limit", 0,
			  UINT32_MAX},
	[OPT_SALVAGE] = {"salvage", NULL, .help = "go on past damage, and list what is lost"},
	[OPT_ANCHOR] = {"anchor", "SPEC",
			.help = "the volume's anchor: file:..., tpm2:... or etcd:..."},
	[OPT_RECEIPT] = {"receipt", "TEXT",
			 .help = "refuse a volume that does not descend from it"},
	[OPT_ACCEPT_ROLLBACK] = {"accept-rollback", NULL, .help = "open in spite of the anchor"},
	[OPT_IGNORE_ANCHOR] =
		{"ignore-anchor", NULL,
		 .help = "read an anchored volume, such as a backup, without its anchor"},
	[OPT_FORCE] = {"force", NULL, .help = "do not ask before destroying anything"},
	[OPT_JSON] = {"json", NULL, .help = "print the result, or the error, as one JSON object"},
	[OPT_HELP] = {"help", NULL, .help = "print this help"},
};

bool
is_stdio_path(const char *path)
{
	return path != NULL && strcmp(path, "-") == 0;
}

static bool
is_allowed(const struct command *command, enum option_id id)
{
	return ((command->allowed | OPT(JSON) | OPT(HELP)) & 1u << id) != 0;
}

/* The power of two that a unit stands for, or -1. "GB" might mean 10^9, so it is no unit. */
static int
unit_shift(const char *unit)
{
	static const char letters[] = "KMGTP";
	const char *letter;

	if (*unit == '\0') {
		return 0;
	}
	unit += *unit == ' ';
	letter = *unit != '\0' ? strchr(letters, toupper((unsigned char)*unit)) : NULL;
	if (letter == NULL || (unit[1] != '\0' && strcasecmp(unit + 1, "iB") != 0)) {
		return -1;
	}
	return 10 * (int)(letter - letters + 1);
}

static int
parse_number(struct options *options, enum option_id id, struct mls_error *error)
{
	const struct option_spec *spec = &OPTIONS[id];
	const char *text = options->text[id];
	char *end;
	uint64_t value = strtoull(text, &end, 10);
	int shift = id == OPT_SIZE || *end == '\0' ? unit_shift(end) : -1;

	if (isdigit((unsigned char)*text) && shift >= 0 && value <= spec->max >> shift &&
	    value << shift >= spec->min) {
		options->number[id] = value << shift;
		return 0;
	}
	if (id == OPT_SIZE) {
		return mls_error_set(
			error, -EINVAL,
			"--size is \"%s\"; it must be at least 64 MiB and at most 1 PiB, "
			"as a whole number of bytes or of K, M, G, T or P (powers of 1024)",
			text);
	}
	return mls_error_set(error, -EINVAL,
			     "--%s is \"%s\"; it must be a whole number from %" PRIu64
			     " to %" PRIu64,
			     spec->name, text, spec->min, spec->max);
}

static int
parse_option(struct options *options, const struct command *command, enum option_id id,
	     const char *text, struct mls_error *error)
{
	const struct option_spec *spec = &OPTIONS[id];
	bool repeats = spec->argument == NULL || (id == OPT_KEY_FILE && command->many_keys);

	if (!is_allowed(command, id)) {
		return mls_error_set(error, -EINVAL, "%s does not take --%s", command->name,
				     spec->name);
	}
	if (options->text[id] != NULL && !repeats) {
		return mls_error_set(error, -EINVAL, "--%s is given twice", spec->name);
	}
	/* An unset shell variable must not turn a check off. */
	if (spec->argument != NULL && *text == '\0') {
		return mls_error_set(error, -EINVAL, "--%s is empty", spec->name);
	}
	options->text[id] = spec->argument != NULL ? text : "";
	if (id == OPT_KEY_FILE) {
		if (options->key_count == MLS_KEY_SLOTS) {
			return mls_error_set(error, -EINVAL, "--key-file is given over %u times",
					     MLS_KEY_SLOTS);
		}
		options->key_files[options->key_count++] = text;
	}
	if (id == OPT_KEY_NAME && strlen(text) >= MLS_KEY_NAME_SIZE) {
		return mls_error_set(error, -EINVAL, "--key-name is over %u bytes long",
				     MLS_KEY_NAME_SIZE - 1);
	}
	if (id == OPT_UUID &&
	    (uuid_parse(text, options->uuid) != 0 || uuid_is_null(options->uuid))) {
		return mls_error_set(
			error, -EINVAL,
			"--uuid is \"%s\"; it must be hex digits in groups of 8-4-4-4-12, "
			"not all zero",
			text);
	}
	return spec->max > 0 ? parse_number(options, id, error) : 0;
}

/* Where the next operand goes, and its name; NULL if all are there. */
static const char **
next_operand(struct options *options, const struct command *command, const char **name)
{
	for (size_t i = 0; i < MLS_COUNT_OF(command->operands); i++) {
		const char **operand;

		*name = command->operands[i];
		if (*name == NULL) {
			break;
		}
		operand = strcmp(*name, "IMAGE") == 0 ? &options->image : &options->path;
		if (*operand == NULL) {
			return operand;
		}
	}
	return NULL;
}

static int
parse_operand(struct options *options, const struct command *command, const char *text,
	      struct mls_error *error)
{
	const char *name;
	const char **operand = next_operand(options, command, &name);

	if (operand == NULL) {
		return mls_error_set(error, -EINVAL, "\"%s\" is one operand too many for %s", text,
				     command->name);
	}
	*operand = text;
	return 0;
}

static int
check_complete(struct options *options, const struct command *command, struct mls_error *error)
{
	const char *name;

	for (int id = 0; id < OPT_COUNT; id++) {
		if ((command->required & 1u << id) != 0 && options->text[id] == NULL) {
			return mls_error_set(error, -EINVAL, "%s needs --%s %s", command->name,
					     OPTIONS[id].name, OPTIONS[id].argument);
		}
	}
	if (next_operand(options, command, &name) != NULL) {
		return mls_error_set(error, -EINVAL, "%s needs the operand %s", command->name,
				     name);
	}
	return 0;
}

int
options_parse(struct options *options, const struct command *command, int argc, char **argv,
	      struct mls_error *error)
{
	struct option known[OPT_COUNT + 1] = {0};
	int found, rc = 0;

	for (int id = 0; id < OPT_COUNT; id++) {
		known[id] = (struct option){OPTIONS[id].name, OPTIONS[id].argument != NULL, NULL,
					    GETOPT_FIRST + id};
	}
	opterr = 0;
	while ((found = getopt_long(argc, argv, "-:h", known, NULL)) != -1) {
		/* The first fault is the one reported. */
		struct mls_error *first = rc == 0 ? error : NULL;
		char letter[] = {'-', (char)optopt, '\0'};

		if (found == GETOPT_OPERAND) {
			rc |= parse_operand(options, command, optarg, first);
		} else if (found == ':') {
			rc |= mls_error_set(first, -EINVAL, "%s needs a value", argv[optind - 1]);
		} else if (found == '?') {
			rc |= mls_error_set(first, -EINVAL, "%s is not an option of %s",
					    optopt > 0 && optopt < GETOPT_FIRST ? letter
										: argv[optind - 1],
					    command->name);
		} else {
			rc |= parse_option(options, command,
					   found == 'h' ? OPT_HELP : found - GETOPT_FIRST, optarg,
					   first);
		}
	}
	while (rc == 0 && optind < argc) {
		rc = parse_operand(options, command, argv[optind++], error);
	}
	if (rc != 0 || check_complete(options, command, error) != 0) {
		return mls_error_set(error, -EINVAL, "%s; see \"mlsctl %s --help\"", error->message,
				     command->name);
	}
	return 0;
}

void
options_print_help(const struct command *command)
{
	printf("Usage: mlsctl %s [OPTION...]", command->name);
	for (int id = 0; id < OPT_COUNT; id++) {
		if ((command->required & 1u << id) != 0) {
			printf(" --%s %s", OPTIONS[id].name, OPTIONS[id].argument);
		}
	}
	for (size_t i = 0; i < MLS_COUNT_OF(command->operands) && command->operands[i]; i++) {
		printf(" %s", command->operands[i]);
	}
	printf("\n\n%s.\n%s\n\nOptions:\n", command->summary, command->details);
	for (int id = 0; id < OPT_COUNT; id++) {
		const struct option_spec *spec = &OPTIONS[id];

		if (is_allowed(command, id)) {
			printf("  --%s %-*s%s\n", spec->name, 19 - (int)strlen(spec->name),
			       spec->argument != NULL ? spec->argument : "", spec->help);
		}
	}
	printf("\nExample:\n  mlsctl %s %s\n", command->name, command->example);
}
