/* SPDX-License-Identifier: BSD-3-Clause */

/* open and close. */

#include "../commands.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <syslog.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "../files.h"
#include "../format.h"
#include "../key/prompt.h"
#include "../key/slots.h"
#include "../mirror/served.h"
#include "../report.h"
#include "../session.h"
#include "../snapshot/snapshots.h"
#include "../terminal.h"
#include "client.h"
#include "device.h"
#include "open.h"
#include "server.h"
#include "systemd.h"

#define EPHEMERAL_LABEL "ephemeral (key not stored)"

/* What the supervisor tells the command that forked it. */
struct outcome {
	int rc;
	struct mls_error error;
};

static bool
is_given(const struct options *options, enum option_id id)
{
	return options->text[id] != NULL;
}

int
open_check_options(const struct options *options, struct mls_error *error)
{
	const bool ephemeral = is_given(options, OPT_EPHEMERAL);

	if (ephemeral && (options->key_count > 0 || is_given(options, OPT_ANCHOR) ||
			  is_given(options, OPT_RECEIPT) || is_given(options, OPT_READ_ONLY))) {
		return mls_error_set(error, -EINVAL,
				     "an ephemeral volume takes no key, anchor or receipt, and "
				     "cannot be read-only");
	}
	if (!ephemeral && (is_given(options, OPT_FORCE) || is_given(options, OPT_BLOCK_SIZE) ||
			   is_given(options, OPT_SPARE_PERCENT) || is_given(options, OPT_CIPHER))) {
		return mls_error_set(
			error, -EINVAL,
			"only an ephemeral volume is formatted at its open, and so takes "
			"force, block-size, spare-percent or cipher");
	}
	return name_check(options->path, error)
		       ?: device_check_driver(options->text[OPT_DRIVER], error);
}

static int
require_root(struct ctl *ctl)
{
	return geteuid() == 0 ? 0
			      : mls_error_set(&ctl->error, -EACCES,
					      "only root can make or remove a block device");
}

/* `*record` has no process unless the name has a record, which is then of a dead one. */
static int
require_free_name(struct ctl *ctl, const char *name, struct record *record)
{
	record->pid = 0;
	if (record_exists(name) && record_read(ctl, name, record) == 0 && record_is_alive(record)) {
		return mls_error_set(&ctl->error, -EBUSY, "%s is open already, on %s", name,
				     record->image.text);
	}
	return 0;
}

static int
check_member(struct ctl *ctl)
{
	const char *image = ctl->options.image;

	if (ctl->options.mirror_count > 0 &&
	    strlen(member_name(image).text) >= MLS_MEMBER_NAME_SIZE) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "a member's absolute path may have %u bytes at most: %s",
				     MLS_MEMBER_NAME_SIZE - 1, image);
	}
	if (lseek(mls_file_fd(ctl->file), 0, SEEK_END) % SECTOR_SIZE != 0) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "%s is not a whole number of sectors; round it up with "
				     "\"truncate -s %%4096\"",
				     image);
	}
	return 0;
}

/* So that nobody types a passphrase for an image that cannot be opened. */
static int
check_image(struct ctl *ctl, struct record *record)
{
	int rc = image_open(ctl, is_given(&ctl->options, OPT_READ_ONLY) ? READ_ONLY : READ_WRITE)
			 ?: for_each_image(ctl, check_member);

	record->image = path_printf("%s", member_name(ctl->options.image).text);
	members_close(ctl);
	return rc;
}

/* Whether nobody can have a key to what the image holds. */
static bool
holds_ephemeral_volume(struct ctl *ctl)
{
	struct slot_table table;
	bool ephemeral = slot_table_read(ctl, ctl->options.image, &table) == 0;

	for (size_t copy = 0; ephemeral && copy < table.count; copy++) {
		const struct mls_info *info = &table.copies[copy].info;

		ephemeral = slot_named(&table.copies[copy], EPHEMERAL_LABEL) >= 0;
		for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
			ephemeral &= !info->slots[i].used ||
				     strcmp(info->slots[i].name, EPHEMERAL_LABEL) == 0;
		}
	}
	return ephemeral;
}

/*
 * The table of slots covers every member, but not one that holds no volume. And a copy of the
 * header can outlast a mkfs or a new partition table.
 */
static bool
nothing_would_be_lost(struct ctl *ctl)
{
	bool safe = holds_ephemeral_volume(ctl);

	for (size_t i = 0; i <= ctl->options.mirror_count && safe; i++) {
		const struct member_name image = member_name(options_image(&ctl->options, i));
		struct slot_table table;

		safe = path_is_vacant(image.text) ||
		       (slot_table_read(ctl, image.text, &table) == 0 &&
			path_starts_as_volume(image.text));
	}
	return safe;
}

/* Formats here, as `format` does, so the serving process only ever opens a volume. */
static int
format_ephemeral(struct ctl *ctl)
{
	struct options *options = &ctl->options;
	int rc;

	/* A recovery key is a random one, and this one is never printed. */
	options->keys[0].form = KEY_RECOVERY;
	options->text[OPT_KEY_NAME] = EPHEMERAL_LABEL;
	if (nothing_would_be_lost(ctl)) {
		options->text[OPT_FORCE] = "";
	}
	ctl->params.block_size = (uint32_t)options->number[OPT_BLOCK_SIZE];
	ctl->params.spare_percent = (uint32_t)options->number[OPT_SPARE_PERCENT];
	ctl->params.cipher = options->number[OPT_CIPHER];
	memcpy(ctl->params.uuid, options->uuid, MLS_UUID_SIZE);
	rc = volume_make(ctl, 0, true) ?: volume_close(ctl);
	if (rc == 0) {
		members_close(ctl);
	}
	return rc;
}

static int
obtain_key(struct ctl *ctl)
{
	struct options *options = &ctl->options;
	struct slot_table table;

	if (is_given(options, OPT_EPHEMERAL)) {
		return format_ephemeral(ctl);
	}
	if (slot_table_read(ctl, options->image, &table) == -ENODATA) {
		return mls_error_set(&ctl->error, -ENODATA,
				     "%s holds no volume; \"mlsctl format\" makes one",
				     options->image);
	}
	if (options->key_count == 0) {
		options->keys[options->key_count++].form = KEY_PROMPT;
	}
	return session_read_keys(ctl);
}

/* mls_serve has another working directory. */
static json_t *
absolute_anchor(const char *spec)
{
	static const char file[] = "file:";
	char folder[PATH_MAX];

	if (strncasecmp(spec, file, strlen(file)) != 0 || spec[strlen(file)] == '/' ||
	    getcwd(folder, sizeof(folder)) == NULL) {
		return json_string(spec);
	}
	return json_sprintf("%s%s/%s", file, folder, spec + strlen(file));
}

/* NULL if a text is not UTF-8. */
static json_t *
create_params(const struct options *options, const char *key_name)
{
	json_t *params =
		json_pack("{ss ss sb sb ss* ss*}", "name", options->path, "key_name", key_name,
			  "read_only", is_given(options, OPT_READ_ONLY), "accept_rollback",
			  is_given(options, OPT_ACCEPT_ROLLBACK), "uuid", options->text[OPT_UUID],
			  "receipt", options->text[OPT_RECEIPT]);
	int rc = 0;

	if (is_given(options, OPT_ANCHOR)) {
		rc |= json_object_set_new(params, "anchor",
					  absolute_anchor(options->text[OPT_ANCHOR]));
	}
	if (is_given(options, OPT_ANCHOR_INTERVAL_MS)) {
		rc |= json_object_set_new(
			params, "anchor_interval_ms",
			json_integer((json_int_t)options->number[OPT_ANCHOR_INTERVAL_MS]));
	}
	if (is_given(options, OPT_CACHE_MIB)) {
		rc |= json_object_set_new(params, "cache_mib",
					  json_integer((json_int_t)options->number[OPT_CACHE_MIB]));
	}
	/* "s*" leaves out what it cannot encode, and a check must not be dropped in silence. */
	if (rc != 0 || is_given(options, OPT_RECEIPT) != !!json_object_get(params, "receipt")) {
		json_decref(params);
		return NULL;
	}
	return params;
}

static int
open_volume(struct ctl *ctl, const struct record *record, struct device_shape *shape)
{
	const char *name = record->name;
	struct lent_key key = {0};
	json_t *stats = NULL;
	int rc = client_lend_key(ctl, name, ctl->keys->given, "given", &key);
	json_t *params = rc == 0 ? create_params(&ctl->options, key.label) : NULL;

	rc = params != NULL ? served_add_bases(ctl, name, params) : rc;
	rc = rc ?: client_call(ctl, name, "bdev_mls_create", json_incref(params), NULL);
	json_decref(params);
	client_take_back(ctl, name, &key);
	explicit_bzero(ctl->keys, sizeof(*ctl->keys));
	rc = rc ?: client_stats(ctl, name, &stats);
	shape->size_bytes = stats_figure(stats, "space", "size_bytes");
	shape->block_size = (uint32_t)json_integer_value(json_object_get(stats, "block_size"));
	shape->read_only = is_given(&ctl->options, OPT_READ_ONLY);
	json_decref(stats);
	return rc == 0 ? 0 : explain_refusal(ctl, rc);
}

static int
start_serving(struct ctl *ctl, struct server *server)
{
	struct record *record = &server->record, old;
	struct device_shape shape = {.bdev_name = record->name, .kernel_socket = -1};
	int lock = record_lock(ctl, record->name, "lock");
	int rc = lock < 0 ? lock : require_free_name(ctl, record->name, &old);

	if (rc == 0 && old.pid != 0) {
		rc = device_close(ctl, &old);
	}
	rc = rc ?: server_start(ctl, server, &shape) ?: open_volume(ctl, record, &shape);
	if (rc == 0 && is_given(&ctl->options, OPT_SNAPSHOT)) {
		rc = snapshot_serve(ctl, record->name, &shape);
	}
	if (rc == 0) {
		server_block_signals();
		rc = device_attach(ctl, record, ctl->options.text[OPT_DRIVER], &shape);
	}
	if (rc != 0) {
		server_abandon(server, rc == -ECONNRESET);
	}
	close(shape.kernel_socket);
	close(lock);
	return rc;
}

/* The child's whole life. It keeps nothing of the caller's open, since the caller may wait for
 * that. */
static void
supervise_in_background(struct ctl *ctl, struct server *server, int to_parent)
{
	struct outcome outcome;
	int null;

	setsid();
	close_range(STDERR_FILENO + 1, (unsigned)to_parent - 1, 0);
	close_range((unsigned)to_parent + 1, UINT_MAX, 0);
	outcome.rc = start_serving(ctl, server);
	outcome.error = ctl->error;
	if (outcome.rc == 0) {
		systemd_adopt(&server->record);
	}
	null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		dup2(null, fd);
	}
	server->logs_to_syslog = true;
	openlog("mls", 0, LOG_DAEMON);
	if (chdir("/") != 0 || write(to_parent, &outcome, sizeof(outcome)) < 0) {
		syslog(LOG_NOTICE, "%s: nobody waits for the open", server->record.name);
	}
	close(to_parent);
	_exit(outcome.rc == 0 && server_supervise(ctl, server) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int
serve_in_background(struct ctl *ctl, struct server *server)
{
	struct outcome outcome;
	int ends[2];
	ssize_t len;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) != 0 || (child = fork()) < 0) {
		return fail_with_errno(ctl, "start", "the supervisor");
	}
	if (child == 0) {
		supervise_in_background(ctl, server, ends[1]);
	}
	close(ends[1]);
	while ((len = read(ends[0], &outcome, sizeof(outcome))) < 0 && errno == EINTR) {
		kill(child, SIGTERM);
	}
	close(ends[0]);
	if (len != sizeof(outcome)) {
		return mls_error_set(&ctl->error, -EIO, "the supervisor died");
	}
	ctl->error = outcome.error;
	if (outcome.rc == 0) {
		report_text(ctl, "device",
			    path_printf(LINK_FOLDER "/%s", server->record.name).text);
	}
	return outcome.rc;
}

int
command_open(struct ctl *ctl)
{
	const struct options *options = &ctl->options;
	struct server server = {.record.index = -1};
	struct record old;
	int rc;

	if (is_given(options, OPT_SNAPSHOT)) {
		ctl->options.text[OPT_READ_ONLY] = "";
	}
	rc = open_check_options(options, &ctl->error);
	server.record.ephemeral = is_given(options, OPT_EPHEMERAL);
	if (rc == 0 && options->key_count == 0 && !server.record.ephemeral &&
	    !prompt_is_possible()) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "open needs --key-file FILE, --passphrase-file FILE, "
				     "--key-source SPEC, --ephemeral, or a terminal to ask on");
	}
	if (rc != 0 || (rc = require_root(ctl)) != 0 ||
	    (rc = require_free_name(ctl, options->path, &old)) != 0 ||
	    (rc = check_image(ctl, &server.record)) != 0 || (rc = obtain_key(ctl)) != 0) {
		return rc;
	}
	snprintf(server.record.name, sizeof(server.record.name), "%s", options->path);
	if (!is_given(options, OPT_FOREGROUND)) {
		return serve_in_background(ctl, &server);
	}
	rc = start_serving(ctl, &server);
	if (rc != 0) {
		return rc;
	}
	sd_notifyf(0, "READY=1\nSTATUS=Serving %s", device_node(&server.record).text);
	return chdir("/") == 0 ? server_supervise(ctl, &server)
			       : fail_with_errno(ctl, "enter", "/");
}

int
command_close(struct ctl *ctl)
{
	const char *name = name_of(ctl->options.path);
	const bool if_dead = is_given(&ctl->options, OPT_DEAD_DEVICE);
	struct record record;
	int lock, rc = require_root(ctl) ?: record_read(ctl, name, &record);

	if (rc != 0) {
		return if_dead && rc == -ENODATA ? 0 : rc;
	}
	lock = record_lock(ctl, name, "lock");
	if (lock < 0) {
		return lock;
	}
	rc = record_read(ctl, name, &record);
	if (rc == 0 && !if_dead) {
		rc = device_close(ctl, &record);
	} else if (rc == 0 && !record_is_alive(&record)) {
		device_remove(&record);
		rc = record_write(ctl, &record);
	}
	close(lock);
	/* Somebody else closed it while we waited. */
	return rc == -ENODATA ? 0 : rc;
}
