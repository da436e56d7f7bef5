/* SPDX-License-Identifier: BSD-3-Clause */

/* Parsing of the command line, and the help text of each command. */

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
	OPT_IGNORE_ANCHOR,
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
	/* Masks of OPT(). Every command also allows --json and --help. */
	unsigned allowed;
	unsigned required;
	/* --key-file may be repeated. */
	bool many_keys;
	const char *summary;
	const char *details;
	const char *example;
	int (*run)(struct ctl *ctl);
};

struct options {
	/* NULL if the option is absent; "" for a flag. */
	const char *text[OPT_COUNT];
	/* The value of a numeric option; 0 if it is absent. */
	uint64_t number[OPT_COUNT];
	uint8_t uuid[MLS_UUID_SIZE];
	const char *key_files[MLS_KEY_SLOTS];
	size_t key_count;
	const char *image;
	/* The operand that is not IMAGE. */
	const char *path;
};

/* `argv[0]` is the command's name. Returns 0 or -EINVAL. Records --json and --help either way. */
int options_parse(struct options *options, const struct command *command, int argc, char **argv,
		  struct mls_error *error);

void options_print_help(const struct command *command);

/* Whether the path is "-", which means standard input or output. */
bool is_stdio_path(const char *path);

#endif
