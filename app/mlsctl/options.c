/* SPDX-License-Identifier: BSD-3-Clause */

#include "options.h"

#include <ctype.h>
#include <getopt.h>
#include <strings.h>
#include <uuid/uuid.h>

#include "base/util.h"
#include "mls/cipher.h"
#include "mls/slot.h"

#include "key/prompt.h"
#include "key/source.h"
#include "text.h"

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
	/* Any of these options brings this one with it. */
	uint64_t with;
	/* If it says where a key comes from. */
	enum key_form form;
} OPTIONS[OPT_COUNT] = {
	[OPT_KEY_FILE] = {"key-file", "FILE", .help = "a key of the volume; - is standard input",
			  .with = OPT(KEY_FILE), .form = KEY_FILE},
	[OPT_PASSPHRASE_FILE] = {"passphrase-file", "FILE",
				 .help = "or its first line, as a passphrase",
				 .with = OPT(KEY_FILE), .form = KEY_PASSPHRASE_FILE},
	[OPT_KEY_SOURCE] = {"key-source", "SPEC",
			    .help = "or credential:, clevis:, cdh:, keyring:, command:",
			    .with = OPT(KEY_FILE), .form = KEY_SOURCE},
	[OPT_NEW_KEY_FILE] = {"new-key-file", "FILE", .help = "the key to add",
			      .with = OPT(NEW_KEY_FILE), .form = KEY_FILE},
	[OPT_NEW_PASSPHRASE_FILE] = {"new-passphrase-file", "FILE",
				     .help = "or the passphrase to add", .with = OPT(NEW_KEY_FILE),
				     .form = KEY_PASSPHRASE_FILE},
	[OPT_NEW_KEY_SOURCE] = {"new-key-source", "SPEC", .help = "or the source of the key to add",
				.with = OPT(NEW_KEY_FILE), .form = KEY_SOURCE},
	[OPT_RECOVERY] = {"recovery", NULL, .help = "add a recovery key, and print it this once",
			  .with = OPT(NEW_KEY_FILE), .form = KEY_RECOVERY},
	[OPT_OLD_KEY_FILE] = {"old-key-file", "FILE", .help = "the key to remove",
			      .with = OPT(OLD_KEY_FILE), .form = KEY_FILE},
	[OPT_OLD_PASSPHRASE_FILE] = {"old-passphrase-file", "FILE",
				     .help = "or the passphrase to remove",
				     .with = OPT(OLD_KEY_FILE), .form = KEY_PASSPHRASE_FILE},
	[OPT_OLD_KEY_SOURCE] = {"old-key-source", "SPEC",
				.help = "or the source of the key to remove",
				.with = OPT(OLD_KEY_FILE), .form = KEY_SOURCE},
	[OPT_KEY_TIMEOUT] = {"key-timeout", "SECONDS",
			     .help = "how long a key source may take (60)", 1, 86400,
			     .with = OPT(KEY_FILE)},
	[OPT_KDF_MEMORY_MIB] = {"kdf-memory-mib", "N",
				.help = "Argon2id's memory for a new passphrase (256)",
				MLS_KDF_MIN_MEMORY_MIB, MLS_KDF_MAX_MEMORY_MIB,
				.with = OPT(NEW_KEY_FILE)},
	[OPT_KDF_PASSES] = {"kdf-passes", "N", .help = "and its passes over that memory (4)", 1,
			    MLS_KDF_MAX_PASSES, .with = OPT(NEW_KEY_FILE) | OPT(KDF_MEMORY_MIB)},
	[OPT_KEY_NAME] = {"key-name", "NAME", .help = "the slot's label"},
	[OPT_ENCODING] = {"encoding", "NAME", .help = "hex (the default), base64 or raw"},
	[OPT_SIZE] = {"size", "SIZE", .help = "make the image file this large first: 512M, 20G, 4T",
		      MLS_MIN_BASE_BYTES, MLS_MAX_BASE_BYTES},
	[OPT_VOLUME_SIZE] = {"volume-size", "SIZE",
			     .help = "make the image large enough for hosts to get SIZE", 1,
			     MLS_MAX_BASE_BYTES},
	[OPT_BLOCK_SIZE] = {"block-size", "BYTES", .help = "4096 (the default) or 512", 512, 4096},
	[OPT_SPARE_PERCENT] = {"spare-percent", "N",
			       .help = "share of the data area kept spare (10)", 5, 50},
	[OPT_CIPHER] = {"cipher", "NAME",
			.help = "for the data: aes256-gcm (at first the default) or aegis"},
	[OPT_UUID] = {"uuid", "UUID",
		      .help = "the volume's UUID: set by format, checked by the rest"},
	[OPT_RATE_MIB] = {"rate-mib", "N", .help = "at most N MiB per second; 0 is no limit", 0,
			  UINT32_MAX},
	[OPT_SALVAGE] = {"salvage", NULL, .help = "go on past damage, and list what is lost"},
	[OPT_SNAPSHOT] = {"snapshot", "NAME", .help = "take the content of this snapshot"},
	[OPT_KEEP] = {"keep", NULL, .help = "never drop it for space: fail writes instead"},
	[OPT_FROM] = {"from", "SNAPSHOT", .help = "only what changed since this older one"},
	[OPT_STREAM_KEY_FILE] = {"stream-key-file", "FILE",
				 .help = "the stream's key, if not the volume's"},
	[OPT_ANCHOR] = {"anchor", "SPEC",
			.help = "the volume's anchor: file:..., tpm2:... or etcd:..."},
	[OPT_RECEIPT] = {"receipt", "TEXT",
			 .help = "refuse a volume that does not descend from it"},
	[OPT_ACCEPT_ROLLBACK] = {"accept-rollback", NULL, .help = "open in spite of the anchor"},
	[OPT_IGNORE_ANCHOR] =
		{"ignore-anchor", NULL,
		 .help = "read an anchored volume, such as a backup, without its anchor"},
	[OPT_READ_ONLY] = {"read-only", NULL, .help = "write nothing to the image"},
	[OPT_EPHEMERAL] = {"ephemeral", NULL,
			   .help = "format it first, with a key that is never stored"},
	[OPT_ANCHOR_INTERVAL_MS] = {"anchor-interval-ms", "N",
				    .help = "update the anchor at most this often (0)", 0, 3600000},
	[OPT_CACHE_MIB] = {"cache-mib", "N",
			   .help = "memory for the index; by default 8 to 512, by size", 1,
			   1048576},
	[OPT_BASE_UNMAP] = {"base-unmap", NULL,
			    .help = "give free space back, which shows how full the volume is"},
	[OPT_DRIVER] = {"driver", "NAME",
			.help = "ublk or nbd; by default the first that the kernel has"},
	[OPT_FOREGROUND] = {"foreground", NULL,
			    .help = "stay until the volume is closed, and notify systemd"},
	[OPT_DEAD_DEVICE] = {"dead-device", NULL,
			     .help = "only remove the device of a process that has died"},
	[OPT_UNITS] = {"units", "FOLDER", .help = "write a systemd unit for each line there"},
	[OPT_MIRROR] = {"mirror", "IMAGE", .help = "another member of the mirror; up to 3 times",
			.with = OPT(UUID)},
	[OPT_ALLOW_DEGRADED] = {"allow-degraded", NULL,
				.help = "go on without missing members, which may be newer",
				.with = OPT(RECEIPT)},
	[OPT_FORCE] = {"force", NULL, .help = "do not ask before destroying anything"},
	[OPT_JSON] = {"json", NULL, .help = "print the result, or the error, as one JSON object"},
	[OPT_HELP] = {"help", NULL, .help = "print this help"},
};

bool
is_stdio_path(const char *path)
{
	return path != NULL && strcmp(path, "-") == 0;
}

const char *
options_image(const struct options *options, size_t index)
{
	if (index == 0) {
		return options->image;
	}
	return index <= options->mirror_count ? options->mirrors[index - 1] : NULL;
}

static bool
is_allowed(const struct command *command, enum option_id id)
{
	return ((command->allowed | OPT(JSON) | OPT(HELP)) & (OPT_BIT(id) | OPTIONS[id].with)) != 0;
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
	const bool is_size = id == OPT_SIZE || id == OPT_VOLUME_SIZE;
	int shift = is_size || *end == '\0' ? unit_shift(end) : -1;

	if (isdigit((unsigned char)*text) && shift >= 0 && value <= spec->max >> shift &&
	    value << shift >= spec->min) {
		options->number[id] = value << shift;
		return 0;
	}
	if (is_size) {
		return mls_error_set(
			error, -EINVAL,
			"--%s is \"%s\"; it must be at least %s and at most %s, "
			"as a whole number of bytes or of K, M, G, T or P (powers of 1024)",
			spec->name, text, size_text(spec->min).text, size_text(spec->max).text);
	}
	return mls_error_set(error, -EINVAL,
			     "--%s is \"%s\"; it must be a whole number from %" PRIu64
			     " to %" PRIu64,
			     spec->name, text, spec->min, spec->max);
}

static int
parse_cipher(struct options *options, const char *text, struct mls_error *error)
{
	for (uint64_t cipher = MLS_CIPHER_AES256_GCM; mls_cipher_name(cipher) != NULL; cipher++) {
		if (strcasecmp(text, mls_cipher_name(cipher)) == 0) {
			options->number[OPT_CIPHER] = cipher;
			return 0;
		}
	}
	return mls_error_set(error, -EINVAL, "--cipher is \"%s\"; it must be aes256-gcm or aegis",
			     text);
}

/* Where the next key of that role goes; NULL if the command takes no more. */
static struct key_spec *
next_key(struct options *options, const struct command *command, uint64_t role)
{
	struct key_spec *other = role == OPT(NEW_KEY_FILE) ? &options->new_key : &options->old_key;

	if (role != OPT(KEY_FILE)) {
		return other->form == KEY_NONE ? other : NULL;
	}
	return options->key_count < (command->many_keys ? MLS_KEY_SLOTS : 1)
		       ? &options->keys[options->key_count++]
		       : NULL;
}

static int
parse_key(struct options *options, const struct command *command, const struct option_spec *spec,
	  const char *text, struct mls_error *error)
{
	struct key_spec *key = next_key(options, command, spec->with);

	if (key == NULL && command->many_keys) {
		return mls_error_set(error, -EINVAL, "--%s: over %u keys are given", spec->name,
				     MLS_KEY_SLOTS);
	}
	if (key == NULL) {
		return mls_error_set(error, -EINVAL, "--%s gives a key that is given already",
				     spec->name);
	}
	*key = (struct key_spec){.form = spec->form, .text = text};
	return spec->form == KEY_SOURCE ? source_check(text, error) : 0;
}

static int
parse_option(struct options *options, const struct command *command, enum option_id id,
	     const char *text, struct mls_error *error)
{
	const struct option_spec *spec = &OPTIONS[id];
	bool repeats = spec->argument == NULL || id == OPT_MIRROR ||
		       (spec->form != KEY_NONE && command->many_keys);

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
	text = spec->argument != NULL ? text : "";
	options->text[id] = text;
	if (spec->form != KEY_NONE) {
		return parse_key(options, command, spec, text, error);
	}
	if (id == OPT_MIRROR && options->mirror_count == MLS_COUNT_OF(options->mirrors)) {
		return mls_error_set(error, -EINVAL, "--mirror: a volume has %u members at most",
				     MLS_MAX_MEMBERS);
	}
	if (id == OPT_MIRROR) {
		options->mirrors[options->mirror_count++] = text;
	}
	if (id == OPT_CIPHER) {
		return parse_cipher(options, text, error);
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

int
option_set(struct options *options, enum option_id id, const char *text, struct mls_error *error)
{
	const struct command any = {.allowed = OPT_BIT(id)};

	assert(OPTIONS[id].form == KEY_NONE);
	if ((text != NULL) != (OPTIONS[id].argument != NULL)) {
		return mls_error_set(error, -EINVAL, "%s %s", OPTIONS[id].name,
				     text != NULL ? "takes no value" : "needs a value");
	}
	return parse_option(options, &any, id, text, error);
}

const char *
option_name(enum option_id id)
{
	return OPTIONS[id].name;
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

/* A key that is required and not given is asked for. */
static int
require_key(struct options *options, const struct command *command, enum option_id id,
	    struct mls_error *error)
{
	const struct key_spec *first = id == OPT_KEY_FILE ? options->keys : &options->new_key;
	const char *prefix = id == OPT_KEY_FILE ? "" : "new-";

	if (first->form != KEY_NONE) {
		return 0;
	}
	if (!prompt_is_possible()) {
		return mls_error_set(error, -EINVAL,
				     "%s needs --%skey-file FILE, --%spassphrase-file FILE, "
				     "--%skey-source SPEC, or a terminal to ask on",
				     command->name, prefix, prefix, prefix);
	}
	next_key(options, command, OPT_BIT(id))->form = KEY_PROMPT;
	return 0;
}

static int
point_to_help(const struct command *command, struct mls_error *error)
{
	return mls_error_set(error, -EINVAL, "%s; see \"mlsctl %s --help\"", error->message,
			     command->name);
}

int
options_require(struct options *options, const struct command *command, struct mls_error *error)
{
	const uint64_t required = options->served ? command->required_online : command->required;
	int rc = 0;

	for (int id = 0; id < OPT_COUNT && rc == 0; id++) {
		if ((required & OPT_BIT(id)) == 0 || options->text[id] != NULL) {
			continue;
		}
		rc = OPTIONS[id].form != KEY_NONE
			     ? require_key(options, command, id, error)
			     : mls_error_set(error, -EINVAL, "%s needs --%s %s", command->name,
					     OPTIONS[id].name, OPTIONS[id].argument);
	}
	return rc == 0 ? 0 : point_to_help(command, error);
}

static int
check_operands(struct options *options, const struct command *command, struct mls_error *error)
{
	const char *name;

	if (next_operand(options, command, &name) != NULL && name[0] != '[') {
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
	options->own_keys = command->own_keys;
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
	if (rc != 0 || check_operands(options, command, error) != 0) {
		return point_to_help(command, error);
	}
	return 0;
}

void
options_print_help(const struct command *command)
{
	printf("Usage: mlsctl %s [OPTION...]", command->name);
	for (int id = 0; id < OPT_COUNT; id++) {
		if ((command->required & OPT_BIT(id)) != 0 && OPTIONS[id].form == KEY_NONE) {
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
			printf("  --%s %-*s%s\n", spec->name, 25 - (int)strlen(spec->name),
			       spec->argument != NULL ? spec->argument : "", spec->help);
		}
	}
	if (command->required & OPT(KEY_FILE)) {
		printf("\nOn a terminal, it asks for a passphrase in place of a missing key.\n");
	}
	if (command->run_online != NULL) {
		printf("\nIMAGE may be the name of an open volume%s.\n",
		       command->required_online != command->required ? ", which needs no key" : "");
	}
	printf("\nExample:\n  mlsctl %s %s\n", command->name, command->example);
}
