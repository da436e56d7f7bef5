/* SPDX-License-Identifier: BSD-3-Clause */

#include "session.h"

#include "key/obtain.h"
#include "terminal.h"

#define STUCK_SECONDS 8
#define STEP_MS 20
#define RANGES_PER_QUERY 256

struct request {
	struct mls_io io;
	struct mls_loop *loop;
};

static void
log_line(struct mls_executor *executor, enum mls_log_level level, const char *line)
{
	if (level != MLS_LOG_NOTICE) {
		print_message(line);
	}
}

static int
read_nothing(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error)
{
	return -ENOENT;
}

static void
destroy_nothing(struct mls_anchor *anchor)
{
}

static int
create_anchor(struct ctl *ctl)
{
	/* Only commands that open read-only get this one, so it is never swapped. */
	static struct mls_anchor empty = {.read = read_nothing, .destroy = destroy_nothing};
	const char *spec = ctl->options.text[OPT_ANCHOR];

	if (ctl->options.text[OPT_IGNORE_ANCHOR] == NULL) {
		return spec != NULL ? mls_anchor_create(spec, &ctl->params.anchor, &ctl->error) : 0;
	}
	if (spec != NULL) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "give --anchor or --ignore-anchor, not both");
	}
	ctl->params.anchor = &empty;
	ctl->params.accept_rollback = true;
	return 0;
}

int
session_read_keys(struct ctl *ctl)
{
	const struct options *options = &ctl->options;
	struct keys *keys = ctl->keys;
	int rc = 0;

	for (size_t i = 0; i < options->key_count && rc == 0; i++) {
		rc = key_obtain(ctl, &options->keys[i], options->image, &keys->given[i]);
	}
	if (rc == 0 && options->old_key.form != KEY_NONE) {
		rc = key_obtain(ctl, &options->old_key, options->image, &keys->other);
	}
	if (rc == 0 && options->new_key.form != KEY_NONE) {
		rc = key_create(ctl, &options->new_key, options->image, &keys->other,
				&keys->new_slot);
	}
	return rc;
}

int
session_begin(struct ctl *ctl)
{
	const struct options *options = &ctl->options;
	int rc;

	ctl->keys = mls_secret_alloc(sizeof(*ctl->keys));
	ctl->loop = mls_loop_create();
	if (ctl->keys == NULL || ctl->loop == NULL || ctl->report == NULL) {
		return mls_error_set(&ctl->error, -ENOMEM, "out of memory");
	}
	mls_loop_executor(ctl->loop)->log = log_line;
	ctl->call = (struct mls_call){.done = mls_loop_done, .arg = ctl->loop};
	ctl->params = (struct mls_volume_params){
		.key = ctl->keys->given,
		.block_size = (uint32_t)options->number[OPT_BLOCK_SIZE],
		.spare_percent = (uint32_t)options->number[OPT_SPARE_PERCENT],
		.cipher = options->number[OPT_CIPHER],
		.accept_rollback = options->text[OPT_ACCEPT_ROLLBACK] != NULL,
		.receipt = options->text[OPT_RECEIPT],
	};
	memcpy(ctl->params.uuid, options->uuid, MLS_UUID_SIZE);
	if (options->key_count == 0 && !options->own_keys &&
	    (options->text[OPT_ANCHOR] || options->text[OPT_RECEIPT] || options->text[OPT_UUID])) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"--anchor, --receipt and --uuid prove nothing without --key-file");
	}
	rc = options->own_keys ? 0 : session_read_keys(ctl);
	return rc != 0 ? rc : create_anchor(ctl);
}

int
session_end(struct ctl *ctl, int rc)
{
	struct mls_error first = ctl->error;
	int close_rc = volume_close(ctl);

	if (rc != 0) {
		ctl->error = first;
	}
	if (ctl->params.anchor != NULL) {
		ctl->params.anchor->destroy(ctl->params.anchor);
	}
	members_close(ctl);
	mls_loop_destroy(ctl->loop);
	mls_secret_free(ctl->keys, sizeof(*ctl->keys));
	return rc != 0 ? rc : close_rc;
}

int
image_open(struct ctl *ctl, enum access access)
{
	return members_open(ctl, access == READ_ONLY);
}

uint64_t
image_size(struct ctl *ctl)
{
	struct mls_volume_params port;

	mls_file_fill_params(ctl->file, &port);
	return mls_bytes(port.device->block_count(port.device));
}

int
explain_refusal(struct ctl *ctl, int rc)
{
	const char *message = ctl->error.message, *hint = "";

	if (rc == -ESTALE && ctl->params.read_only && strstr(message, "give the anchor") != NULL) {
		hint = ", or --ignore-anchor to read a backup";
	} else if (strstr(message, "allow_degraded") != NULL) {
		hint = " (mlsctl has --mirror IMAGE, --allow-degraded and add-mirror)";
	}
	return mls_error_set(&ctl->error, rc, "%s: %s%s", ctl->options.image, message, hint);
}

static int
open_engine(struct ctl *ctl, const struct mls_mirror_params *mirror)
{
	struct mls_volume_params params = ctl->params;
	struct mls_volume *volume;
	int rc;

	params.mirror = mirror;
	mls_error_set(&ctl->error, 0, "out of memory");
	rc = mls_volume_open(&params, &volume, &ctl->error, mls_loop_done, ctl->loop)
		     ?: mls_loop_wait(ctl->loop);
	ctl->volume = rc == 0 ? volume : NULL;
	return rc;
}

int
volume_open(struct ctl *ctl, enum access access)
{
	const bool degraded = ctl->options.text[OPT_ALLOW_DEGRADED] != NULL;
	const bool mirror = ctl->options.mirror_count > 0 || degraded || ctl->changes_members;
	int rc = ctl->file == NULL ? image_open(ctl, access) : volume_close(ctl);

	if (rc != 0) {
		return rc;
	}
	ctl->params.read_only = access == READ_ONLY;
	rc = open_engine(ctl, mirror ? members_params(ctl, degraded) : NULL);
	/* Reading one member by itself cannot make the mirror fork. */
	if (rc == -ENXIO && !mirror && access == READ_ONLY &&
	    (rc = open_engine(ctl, members_params(ctl, true))) == 0) {
		print_message(
			"this is one member of a mirror, and the others may have newer writes");
		members_report(ctl);
	}
	if (rc != 0) {
		return explain_refusal(ctl, rc);
	}
	return mls_channel_open(ctl->volume, ctl->params.writer, &ctl->channel)
		       ?: access == READ_WRITE ? members_await(ctl)
					       : 0;
}

int
volume_preview(struct ctl *ctl)
{
	struct mls_anchor *anchor = ctl->params.anchor;
	uint8_t record[MLS_ANCHOR_RECORD_SIZE];
	struct mls_error first;
	int rc = image_open(ctl, READ_WRITE);

	rc = rc != 0 ? rc : volume_open(ctl, READ_ONLY);
	if (rc == -ESTALE && anchor != NULL && anchor->read(anchor, record, &first) == -ENOENT) {
		/* The writable open that follows may give the volume its first anchor. */
		first = ctl->error;
		ctl->params.anchor = NULL;
		rc = volume_open(ctl, READ_ONLY) == 0 ? 0 : rc;
		ctl->params.anchor = anchor;
		ctl->error = first;
	}
	return rc;
}

int
volume_close(struct ctl *ctl)
{
	int rc;

	if (ctl->volume == NULL) {
		return 0;
	}
	if (ctl->channel != NULL) {
		mls_channel_close(ctl->channel);
	}
	mls_volume_close(ctl->volume, mls_loop_done, ctl->loop);
	ctl->volume = NULL;
	ctl->channel = NULL;
	rc = mls_loop_wait(ctl->loop);
	if (rc != 0) {
		mls_error_set(&ctl->error, rc, "cannot close the volume: %s", strerror(-rc));
	}
	return rc;
}

int
volume_wait(struct ctl *ctl)
{
	int rc = mls_loop_wait(ctl->loop);

	if (rc != 0) {
		ctl->error = ctl->call.error;
	}
	return rc;
}

static void
request_done(struct mls_io *io, int status)
{
	mls_loop_done(MLS_CONTAINER(io, struct request, io)->loop, status);
}

int
volume_io(struct ctl *ctl, enum mls_io_type type, uint64_t offset, void *buf, uint64_t length)
{
	struct iovec iov = {buf, length};
	struct request request = {
		.io.type = type,
		.io.offset = offset,
		.io.length = length,
		.io.iov = &iov,
		.io.iovcnt = buf != NULL,
		.io.done = request_done,
		.loop = ctl->loop,
	};
	struct mls_stats stats;
	int rc;

	mls_channel_submit(ctl->channel, &request.io);
	rc = mls_loop_wait(ctl->loop);
	if (rc != 0) {
		mls_volume_get_stats(ctl->volume, &stats);
		mls_error_set(&ctl->error, rc, "cannot %s the volume: %s",
			      type == MLS_IO_READ ? "read" : "write to",
			      stats.last_error.message[0] ? stats.last_error.message
							  : strerror(-rc));
	}
	return rc;
}

int
volume_for_each_mapped(struct ctl *ctl, int (*visit)(void *arg, struct mls_range range), void *arg)
{
	struct mls_range ranges[RANGES_PER_QUERY];
	struct mls_mapped_query query = {.ranges = ranges, .max = RANGES_PER_QUERY};
	struct mls_info info;
	int rc = 0;

	mls_volume_get_info(ctl->volume, &info);
	while (rc == 0 && query.offset < (ctl->snapshot.size_bytes ?: info.size_bytes)) {
		if (ctl->snapshot.id != 0) {
			mls_volume_list_snapshot_mapped(ctl->volume, ctl->snapshot.id, &query,
							&ctl->call);
		} else {
			mls_volume_list_mapped(ctl->volume, &query, &ctl->call);
		}
		rc = volume_wait(ctl);
		for (size_t i = 0; rc == 0 && i < query.count; i++) {
			rc = visit(arg, ranges[i]);
		}
	}
	return rc;
}

bool
work_is_stuck(enum mls_work_status status, time_t *since)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (status != MLS_WORK_WAITING || *since == 0) {
		*since = now.tv_sec;
	}
	return now.tv_sec - *since > STUCK_SECONDS;
}

int
volume_poll(struct ctl *ctl, struct mls_stats *stats)
{
	mls_loop_step(ctl->loop, STEP_MS);
	mls_volume_get_stats(ctl->volume, stats);
	if (stats->state == MLS_STATE_FAILED || stats->state == MLS_STATE_FENCED) {
		ctl->error = stats->last_error;
		return stats->state == MLS_STATE_FENCED ? -ESTALE : -EIO;
	}
	return check_interrupt(ctl);
}
