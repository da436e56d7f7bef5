/* SPDX-License-Identifier: BSD-3-Clause */

/* mlsctl's commands. It links no SPDK: `open` starts mls_serve for that. */

#include "commands.h"

#include "mls/version.h"

#include "files.h"
#include "report.h"
#include "served/online.h"
#include "served/open.h"
#include "session.h"
#include "terminal.h"

#define OPEN_OPTIONS (OPT(KEY_FILE) | OPT(UUID) | OPT(ANCHOR) | OPT(RECEIPT) | OPT(ACCEPT_ROLLBACK))
#define MAKE_OPTIONS                                                                               \
	(OPT(VOLUME_SIZE) | OPT(BLOCK_SIZE) | OPT(SPARE_PERCENT) | OPT(CIPHER) |                   \
	 OPT(KDF_MEMORY_MIB))
#define READ_OPTIONS (OPEN_OPTIONS | OPT(IGNORE_ANCHOR))

static const struct command COMMANDS[] = {
	{
		.name = "keygen",
		.operands = {"FILE"},
		.allowed = OPT(ENCODING) | OPT(FORCE),
		.summary = "Make a random key",
		.details = "Only its owner can read FILE. - is standard output.",
		.example = "disk.key",
		.run = command_keygen,
	},
	{
		.name = "format",
		.operands = {"IMAGE"},
		.allowed = MAKE_OPTIONS | OPT(KEY_FILE) | OPT(KEY_NAME) | OPT(RECOVERY) |
			   OPT(SIZE) | OPT(UUID) | OPT(ANCHOR) | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.own_keys = true,
		.summary = "Make an empty volume",
		.details = "With a size, IMAGE is created if it is not there. Asks first, unless\n"
			   "IMAGE is blank. The slot's label defaults to the key file's name.",
		.example = "--key-file disk.key --size 1G disk.img",
		.run = command_format,
	},
	{
		.name = "open",
		.operands = {"IMAGE", "NAME"},
		.allowed = TABLE_OPTIONS | OPT(KEY_FILE) | OPT(RECEIPT) | OPT(ACCEPT_ROLLBACK) |
			   OPT(SNAPSHOT) | OPT(FOREGROUND) | OPT(FORCE),
		.own_keys = true,
		.summary = "Serve a volume as the block device /dev/mls/NAME",
		.details =
			"Needs root. With no key option, it asks for a passphrase. --block-size,\n"
			"--spare-percent, --cipher and --force go with --ephemeral.",
		.example = "--key-file disk.key disk.img data",
		.run = command_open,
	},
	{
		.name = "close",
		.operands = {"NAME"},
		.allowed = OPT(DEAD_DEVICE),
		.summary = "Flush an open volume, and remove its device",
		.details = "Refused while the device is in use.",
		.example = "data",
		.run = command_close,
	},
	{
		.name = "status",
		.operands = {"[NAME]"},
		.summary = "Show the health, space and progress of open volumes",
		.details = "With NAME, exits with 0 only if it serves and no damage is known.",
		.example = "data",
		.run = command_status,
	},
	{
		.name = "info",
		.operands = {"IMAGE"},
		.allowed = READ_OPTIONS,
		.summary = "Show a volume's size, key slots and state",
		.details = "With no key, shows what the header says in clear, which anyone could "
			   "have\n"
			   "written. With one, authenticates it, and adds the receipt and the "
			   "space used.",
		.example = "disk.img",
		.run = command_info,
		.run_online = online_info,
	},
	{
		.name = "check",
		.operands = {"IMAGE"},
		.allowed = READ_OPTIONS | OPT(RATE_MIB),
		.required = OPT(KEY_FILE),
		.summary = "Check all data and metadata",
		.details = "Also proves that the tables agree with each other. Writes nothing, and "
			   "exits\n"
			   "with 1 on damage.",
		.example = "--key-file disk.key disk.img",
		.run = command_check,
		.run_online = online_check,
	},
	{
		.name = "add-key",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(NEW_KEY_FILE) | OPT(KEY_NAME),
		.required = OPT(KEY_FILE) | OPT(NEW_KEY_FILE),
		.summary = "Let another key or passphrase open the volume",
		.details = "The slot's label defaults to the new key file's name.",
		.example = "--key-file disk.key --new-key-file spare.key disk.img",
		.run = command_add_key,
		.run_online = online_add_key,
		.required_online = OPT(KEY_FILE) | OPT(NEW_KEY_FILE),
	},
	{
		.name = "remove-key",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(OLD_KEY_FILE) | OPT(KEY_NAME) | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.summary = "Clear a key's slot",
		.details = "The slot is that of the old key, of --key-name, or else of the key\n"
			   "that opens the volume. Another slot must be shown to open it.\n"
			   "This alone revokes nothing: rekey afterwards.",
		.example = "--key-file disk.key --old-key-file spare.key disk.img",
		.run = command_remove_key,
		.run_online = online_remove_key,
		.required_online = OPT(KEY_FILE),
	},
	{
		.name = "rekey",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(RATE_MIB) | OPT(CIPHER),
		.required = OPT(KEY_FILE),
		.many_keys = true,
		.summary = "Replace the volume key and re-encrypt everything",
		.details = "Give the key of each slot but those of passphrases and recovery keys.\n"
			   "If it is interrupted, the work goes on at the next writable open.",
		.example = "--key-file disk.key disk.img",
		.run = command_rekey,
		.run_online = online_rekey,
		.required_online = OPT(KEY_FILE),
	},
	{
		.name = "grow",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(SIZE),
		.required = OPT(KEY_FILE),
		.summary = "Take up the image's new size",
		.details = "A volume can grow 31 times, and never shrinks.",
		.example = "--key-file disk.key --size 2G disk.img",
		.run = command_grow,
		.run_online = online_grow,
	},
	{
		.name = "defrag",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(RATE_MIB),
		.required = OPT(KEY_FILE),
		.summary = "Lay the data out in logical order",
		.details = "Sequential reads then take few requests. It is safe to interrupt.",
		.example = "--key-file disk.key disk.img",
		.run = command_defrag,
		.run_online = online_defrag,
	},
	{
		.name = "import",
		.operands = {"PLAIN", "IMAGE"},
		.allowed = OPEN_OPTIONS | MAKE_OPTIONS | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.own_keys = true,
		.summary = "Replace the volume's content with a plain image",
		.details =
			"Makes the volume if IMAGE is missing or blank, and asks first if it has\n"
			"data. Holes and blocks of zeroes take no space. - is standard input.",
		.example = "--key-file disk.key plain.img disk.img",
		.run = command_import,
	},
	{
		.name = "export",
		.operands = {"IMAGE", "PLAIN"},
		.allowed = READ_OPTIONS | OPT(SALVAGE) | OPT(SNAPSHOT) | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.summary = "Decrypt the volume into a plain image",
		.details = "Holes stay holes. - is standard output. With --salvage, what cannot be "
			   "read\n"
			   "becomes zeroes, and the exit status is 1 if anything is lost or may be "
			   "old.",
		.example = "--key-file disk.key disk.img copy.img",
		.run = command_export,
	},
	{
		.name = "add-mirror",
		.operands = {"IMAGE", "MEMBER"},
		.allowed = OPEN_OPTIONS | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.summary = "Copy the volume to one more member, and keep it there",
		.details = "MEMBER is created if it is not there. It must be blank, or an older\n"
			   "copy of the volume, unless --force is given.",
		.example = "--key-file disk.key disk.img second.img",
		.run = command_add_mirror,
		.run_online = online_add_mirror,
	},
	{
		.name = "remove-mirror",
		.operands = {"IMAGE", "MEMBER"},
		.allowed = OPEN_OPTIONS | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.summary = "Drop a member of a mirror",
		.details = "With one left, the volume is plain again. MEMBER keeps its content.",
		.example = "--key-file disk.key --mirror second.img disk.img second.img",
		.run = command_remove_mirror,
		.run_online = online_remove_mirror,
	},
	{
		.name = "snapshot",
		.operands = {"IMAGE", "SNAPSHOT"},
		.allowed = OPEN_OPTIONS | OPT(KEEP),
		.required = OPT(KEY_FILE),
		.summary = "Keep the volume's present content under a name",
		.details = "If space runs out, the oldest snapshot is dropped.",
		.example = "--key-file disk.key disk.img monday",
		.run = command_snapshot,
		.run_online = online_snapshot,
	},
	{
		.name = "snapshots",
		.operands = {"IMAGE"},
		.allowed = READ_OPTIONS,
		.required = OPT(KEY_FILE),
		.summary = "List the snapshots, and the space that they hold",
		.details = "The oldest comes first. Older ones may share what a snapshot holds.",
		.example = "--key-file disk.key disk.img",
		.run = command_snapshots,
		.run_online = online_snapshots,
	},
	{
		.name = "send",
		.operands = {"IMAGE", "SNAPSHOT"},
		.allowed = READ_OPTIONS | OPT(FROM) | OPT(STREAM_KEY_FILE),
		.required = OPT(KEY_FILE),
		.own_keys = true,
		.summary = "Write a snapshot to standard output, as an encrypted stream",
		.details = "The stream is under --stream-key-file, or else the key that is given.",
		.example = "--key-file disk.key disk.img monday >monday.mls",
		.run = command_send,
		.run_online = online_send,
	},
	{
		.name = "receive",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(STREAM_KEY_FILE) | OPT(VOLUME_SIZE) |
			   OPT(SPARE_PERCENT) | OPT(CIPHER) | OPT(KDF_MEMORY_MIB),
		.required = OPT(KEY_FILE),
		.own_keys = true,
		.summary = "Apply a stream from standard input: all of it, or nothing",
		.details = "Makes the volume if IMAGE is missing or blank. With --receipt, the "
			   "stream\n"
			   "must be of the snapshot that has that receipt.",
		.example = "--key-file disk.key backup.img <monday.mls",
		.run = command_receive,
	},
	{
		.name = "revert",
		.operands = {"IMAGE", "SNAPSHOT"},
		.allowed = OPEN_OPTIONS | OPT(FORCE),
		.required = OPT(KEY_FILE),
		.summary = "Put a snapshot's content back",
		.details = "It is a new commit, so anchors and receipts still hold, and all "
			   "snapshots\n"
			   "stay. On a terminal, it asks first.",
		.example = "--key-file disk.key disk.img monday",
		.run = command_revert,
	},
	{
		.name = "delete-snapshot",
		.operands = {"IMAGE", "SNAPSHOT"},
		.allowed = OPEN_OPTIONS,
		.required = OPT(KEY_FILE),
		.summary = "Delete a snapshot, and free what only it holds",
		.details = "An open volume frees the space in the background.",
		.example = "--key-file disk.key disk.img monday",
		.run = command_delete_snapshot,
		.run_online = online_delete_snapshot,
	},
	{
		.name = "erase",
		.operands = {"IMAGE"},
		.allowed = OPEN_OPTIONS | OPT(FORCE),
		.summary = "Destroy every key slot, and so the data",
		.details =
			"Asks first. It needs no key; if one is given, it must open the volume.\n"
			"Copies of the image are not affected.",
		.example = "--force disk.img",
		.run = command_erase,
	},
	{
		.name = "table",
		.operands = {"[FILE]"},
		.allowed = OPT(UNITS),
		.summary = "Check /etc/mlstab, the volumes to open at boot",
		.details = "Names each mistake with its line. \"man mlstab\" has the syntax.",
		.example = "/etc/mlstab",
		.run = command_table,
	},
	{
		.name = "start",
		.operands = {"NAME"},
		.summary = "Open a volume of /etc/mlstab, in the foreground",
		.details = "This is what the unit mls@NAME.service runs.",
		.example = "data",
		.run = command_start,
	},
};

/* Indexed by exit status. The last entry covers all errors that are not listed. */
static const struct {
	const char *meaning;
	int errors[4];
} EXIT_STATUSES[] = {
	{"success", {0}},
	{"the volume is damaged", {EBADMSG}},
	{"a bad argument, or one that does not fit the volume", {EINVAL}},
	{"a wrong or missing key, or a change of keys that is refused",
	 {EKEYREJECTED, ENOKEY, EEXIST, EPERM}},
	{"a rollback or a fork, or an anchor that is missing or unreachable",
	 {ESTALE, EHOSTUNREACH}},
	{"the image or the device is in use", {EBUSY}},
	{"not confirmed, so nothing was changed", {ECANCELED}},
	{"no volume, or one of an unknown version", {ENODATA, ENOTSUP}},
	{"any other failure", {0}},
};

static int
exit_status(int rc)
{
	size_t status;

	for (status = 0; status < MLS_COUNT_OF(EXIT_STATUSES) - 1; status++) {
		for (size_t i = 0; i < MLS_COUNT_OF(EXIT_STATUSES[status].errors); i++) {
			if (EXIT_STATUSES[status].errors[i] == -rc) {
				return (int)status;
			}
		}
	}
	return (int)status;
}

static void
print_help(void)
{
	printf("Usage: mlsctl COMMAND [OPTION...] OPERAND...\n"
	       "       mlsctl COMMAND --help\n"
	       "       mlsctl --help | --version\n\n"
	       "Makes, opens and looks after bdev_mls volumes in files or on block devices.\n"
	       "\nCommands:\n");
	for (size_t i = 0; i < MLS_COUNT_OF(COMMANDS); i++) {
		printf("  %-17s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
	}
	printf("\nExamples:\n");
	for (size_t i = 0; i < 4; i++) {
		printf("  mlsctl %s %s\n", COMMANDS[i].name, COMMANDS[i].example);
	}
	printf("\nExit status:\n");
	for (size_t i = 0; i < MLS_COUNT_OF(EXIT_STATUSES); i++) {
		printf("  %zu  %s\n", i, EXIT_STATUSES[i].meaning);
	}
}

static int
run_command(struct ctl *ctl, const struct command *command, int argc, char **argv)
{
	int rc = options_parse(&ctl->options, command, argc, argv, &ctl->error);

	if (ctl->options.text[OPT_HELP] != NULL) {
		options_print_help(command);
		return 0;
	}
	rc = rc ?: online_resolve(ctl, command) ?: options_require(&ctl->options, command, &ctl->error);
	if (rc == 0) {
		int (*body)(struct ctl *) =
			ctl->options.served ? command->run_online : command->run;

		catch_interrupts();
		rc = session_end(ctl, session_begin(ctl) ?: body(ctl));
	}
	if (rc != 0 && ctl->options.text[OPT_JSON] != NULL) {
		report_text(ctl, "error", ctl->error.message);
		report_number(ctl, "exit_status", (uint64_t)exit_status(rc));
	}
	progress_clear();
	report_print(ctl);
	return rc;
}

static int
run(struct ctl *ctl, int argc, char **argv)
{
	if (argc < 2) {
		return mls_error_set(&ctl->error, -EINVAL, "no command; see \"mlsctl --help\"");
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
		print_help();
		return 0;
	}
	if (strcmp(argv[1], "--version") == 0) {
		printf("mlsctl %s (format %d)\n", MLS_VERSION, MLS_FORMAT_VERSION);
		return 0;
	}
	for (size_t i = 0; i < MLS_COUNT_OF(COMMANDS); i++) {
		if (strcmp(argv[1], COMMANDS[i].name) == 0) {
			return run_command(ctl, &COMMANDS[i], argc - 1, argv + 1);
		}
	}
	return mls_error_set(
		&ctl->error, -EINVAL,
		"\"%s\" is no command, and the command comes first; see \"mlsctl --help\"",
		argv[1]);
}

int
main(int argc, char **argv)
{
	struct ctl ctl = {.report = json_object()};
	int rc = reserve_standard_fds(&ctl);

	if (rc == 0) {
		rc = run(&ctl, argc, argv);
	}
	if (fflush(stdout) != 0 && rc == 0) {
		rc = fail_with_errno(&ctl, "write to", "standard output");
	}
	if (rc != 0) {
		print_message(ctl.error.message);
	}
	json_decref(ctl.report);
	reraise_interrupt();
	return exit_status(rc);
}
