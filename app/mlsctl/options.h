/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line: what each command takes, and the help that says so. */

#ifndef MLSCTL_OPTIONS_H
#define MLSCTL_OPTIONS_H

#include <stdio.h>

#include "mls/key.h"

enum option_id {
	OPT_KEY_FILE,
	OPT_NEW_KEY_FILE,
	OPT_OLD_KEY_FILE,
	OPT_KEY_NAME,
	OPT_ENCODING,
	OPT_SIZE,
	OPT_BLOCK_SIZE,
	OPT_SPARE_PERCENT,
	OPT_UUID,
	OPT_RATE_MIB,
	OPT_SALVAGE,
	OPT_ANCHOR,
	OPT_RECEIPT,
	OPT_ACCEPT_ROLLBACK,
	OPT_FORCE,
	OPT_JSON,
	OPT_HELP,
	OPT_COUNT,
};

#define OPT(name) (1u << OPT_##name)

struct ctl;

struct command {
	const char *name;
	/* The operands' names, in order. "IMAGE" is the one that holds the volume. */
	const char *operands[2];
	/* Sets of OPT(): the options that it takes beside --json and --help, and those it needs. */
	unsigned takes;
	unsigned needs;
	bool many_keys;
	const char *summary;
	const char *details;
	const char *example;
	int (*run)(struct ctl *ctl);
};

struct options {
	/* NULL if the option is absent; "" for a flag. */
	const char *text[OPT_COUNT];
	/* The value of a numeric option, which is 0 only if it is absent or may be. */
	uint64_t number[OPT_COUNT];
	uint8_t uuid[MLS_UUID_SIZE];
	const char *key_files[MLS_KEY_SLOTS];
	size_t key_count;
	const char *image;
	/* The other operand. */
	const char *path;
};

/* `argv[0]` is the command's name. Returns 0 or -EINVAL; --json and --help are noted even then. */
int options_parse(struct options *options, const struct command *command, int argc, char **argv,
		  struct mls_error *error);

void options_print_help(const struct command *command);

/* Whether a path stands for standard input or output. */
bool is_stream(const char *path);

#endif
