/* SPDX-License-Identifier: BSD-3-Clause */

/* Parsing of the command line, and the help text of each command. */

#ifndef MLSCTL_OPTIONS_H
#define MLSCTL_OPTIONS_H

#include <stdio.h>

#include "mls/key.h"
#include "mls/mirror.h"

enum option_id {
	OPT_KEY_FILE,
	OPT_PASSPHRASE_FILE,
	OPT_KEY_SOURCE,
	OPT_NEW_KEY_FILE,
	OPT_NEW_PASSPHRASE_FILE,
	OPT_NEW_KEY_SOURCE,
	OPT_RECOVERY,
	OPT_OLD_KEY_FILE,
	OPT_OLD_PASSPHRASE_FILE,
	OPT_OLD_KEY_SOURCE,
	OPT_KEY_TIMEOUT,
	OPT_KDF_MEMORY_MIB,
	OPT_KDF_PASSES,
	OPT_KEY_NAME,
	OPT_ENCODING,
	OPT_SIZE,
	OPT_VOLUME_SIZE,
	OPT_BLOCK_SIZE,
	OPT_SPARE_PERCENT,
	OPT_CIPHER,
	OPT_UUID,
	OPT_RATE_MIB,
	OPT_SALVAGE,
	OPT_SNAPSHOT,
	OPT_KEEP,
	OPT_FROM,
	OPT_STREAM_KEY_FILE,
	OPT_ANCHOR,
	OPT_RECEIPT,
	OPT_ACCEPT_ROLLBACK,
	OPT_IGNORE_ANCHOR,
	OPT_READ_ONLY,
	OPT_EPHEMERAL,
	OPT_ANCHOR_INTERVAL_MS,
	OPT_CACHE_MIB,
	OPT_BASE_UNMAP,
	OPT_DRIVER,
	OPT_FOREGROUND,
	OPT_DEAD_DEVICE,
	OPT_UNITS,
	OPT_MIRROR,
	OPT_ALLOW_DEGRADED,
	OPT_FORCE,
	OPT_JSON,
	OPT_HELP,
	OPT_COUNT,
};

#define OPT_BIT(id) (UINT64_C(1) << (id))
#define OPT(name) OPT_BIT(OPT_##name)

enum key_form {
	KEY_NONE,
	KEY_FILE,
	KEY_PASSPHRASE_FILE,
	KEY_SOURCE,
	/* A passphrase, from the terminal. */
	KEY_PROMPT,
	/* For a new slot only: a random key, to be printed. */
	KEY_RECOVERY,
};

/* Where a key comes from. */
struct key_spec {
	enum key_form form;
	/* The path, or the source. */
	const char *text;
	/* What a prompt calls the passphrase; NULL for "Passphrase". */
	const char *question;
};

struct ctl;

struct command {
	const char *name;
	/*
	 * The operands' names, in order. "IMAGE" is the one that holds the volume, and one in
	 * brackets may be left out.
	 */
	const char *operands[2];
	/*
	 * Masks of OPT(). Every command also allows --json and --help. KEY_FILE, NEW_KEY_FILE and
	 * OLD_KEY_FILE each stand for all forms of that key; a required one may be left to a
	 * prompt.
	 */
	uint64_t allowed;
	uint64_t required;
	/* More than one key may be given. */
	bool many_keys;
	/* The command reads its keys itself, so session_begin does not. */
	bool own_keys;
	const char *summary;
	const char *details;
	const char *example;
	int (*run)(struct ctl *ctl);
	/* If IMAGE may name an open volume, these then stand for `run` and `required`. */
	int (*run_online)(struct ctl *ctl);
	uint64_t required_online;
};

struct options {
	/* NULL if the option is absent; "" for a flag. */
	const char *text[OPT_COUNT];
	/* The value of a numeric option; 0 if it is absent. */
	uint64_t number[OPT_COUNT];
	uint8_t uuid[MLS_UUID_SIZE];
	struct key_spec keys[MLS_KEY_SLOTS];
	size_t key_count;
	struct key_spec new_key;
	struct key_spec old_key;
	/* As the command says. */
	bool own_keys;
	const char *image;
	const char *mirrors[MLS_MAX_MEMBERS - 1];
	size_t mirror_count;
	/* The operand that is not IMAGE. */
	const char *path;
	/* The name of the open volume that IMAGE stood for, or NULL. */
	const char *served;
};

/* `argv[0]` is the command's name. Returns 0 or -EINVAL. Records --json and --help either way. */
int options_parse(struct options *options, const struct command *command, int argc, char **argv,
		  struct mls_error *error);

/* Checks that what the command requires is given, or can be asked for. Returns 0 or -EINVAL. */
int options_require(struct options *options, const struct command *command,
		    struct mls_error *error);

/* Sets an option that is no key. `text` is NULL for a flag, and is kept. Returns 0 or -EINVAL. */
int option_set(struct options *options, enum option_id id, const char *text,
	       struct mls_error *error);
const char *option_name(enum option_id id);

/* IMAGE, then each --mirror, then NULL. */
const char *options_image(const struct options *options, size_t index);

void options_print_help(const struct command *command);

/* Whether the path is "-", which means standard input or output. */
bool is_stdio_path(const char *path);

#endif
