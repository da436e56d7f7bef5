/* SPDX-License-Identifier: BSD-3-Clause */

/* send: a snapshot as a stream on standard output, from an image or from an open volume. */

#include "../commands.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/secret.h"
#include "mls/stream.h"

#include "../files.h"
#include "../report.h"
#include "../served/online.h"
#include "../session.h"
#include "../terminal.h"
#include "snapshots.h"
#include "stream_key.h"

#define PIPE_BYTES (1 << 20)

static int
prepare(struct ctl *ctl)
{
	ctl->stdout_has_data = true;
	if (isatty(STDOUT_FILENO)) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"standard output is a terminal; send the stream to a file or a pipe");
	}
	fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BYTES);
	return stream_key_check(ctl);
}

static int
write_out(struct ctl *ctl, const void *data, size_t len)
{
	return write_fully(STDOUT_FILENO, data, len) == 0
		       ? check_interrupt(ctl)
		       : fail_with_errno(ctl, "write to", "standard output");
}

/* The next step of a backup may be to delete the snapshot that the last one went on from. */
static int
sync_output(struct ctl *ctl)
{
	struct stat status;

	if (fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
	    fsync(STDOUT_FILENO) != 0) {
		return fail_with_errno(ctl, "write to", "standard output");
	}
	return 0;
}

static int
copy_stream(struct ctl *ctl, struct mls_sender *sender, struct mls_stream_buffer *buffer)
{
	struct mls_stream_info info;
	int rc;

	do {
		mls_sender_next(sender, buffer, &ctl->call);
		rc = volume_wait(ctl) ?: write_out(ctl, buffer->data, buffer->length);
		mls_sender_get_info(sender, &info);
		progress_show("send", info.position, info.size_bytes);
	} while (rc == 0 && buffer->length > 0);
	if (rc != 0 || (rc = sync_output(ctl)) != 0) {
		return rc;
	}
	report_text(ctl, "snapshot", info.snapshot);
	report_text(ctl, "receipt", info.receipt);
	report_number(ctl, "stream_bytes", info.stream_bytes);
	report_number(ctl, "data_bytes", info.data_bytes);
	report_number(ctl, "unmapped_bytes", info.unmapped_bytes);
	return 0;
}

int
command_send(struct ctl *ctl)
{
	const struct mls_send_params params = {ctl->options.path, ctl->options.text[OPT_FROM],
					       .key = &ctl->keys->other};
	struct mls_stream_buffer buffer = {.data = mls_secret_alloc(MLS_STREAM_BUFFER_SIZE)};
	struct mls_sender *sender = NULL;
	int rc = buffer.data != NULL ? prepare(ctl)
				     : mls_error_set(&ctl->error, -ENOMEM, "out of memory");

	rc = rc ?: session_read_keys(ctl) ?: stream_key_read(ctl, true) ?: volume_open(ctl, READ_ONLY);
	rc = rc ?: mls_sender_create(ctl->volume, &params, &sender, &ctl->error);
	rc = rc ?: copy_stream(ctl, sender, &buffer);
	mls_sender_destroy(sender);
	mls_secret_free(buffer.data, MLS_STREAM_BUFFER_SIZE);
	return snapshot_status(rc);
}

/* The serving process opens our pipe through /proc, as it does a lent key. */
static int
start_sending(struct ctl *ctl, struct online *online, int pipe_end)
{
	const struct options *options = &ctl->options;
	json_t *params;
	int rc = stream_key_read(ctl, true)
			 ?: client_lend_key(ctl, online->record.name, &ctl->keys->other, "/stream",
					    &online->other);

	if (rc != 0) {
		return rc;
	}
	params = json_pack("{ss ss ss ss*}", "snapshot", options->path, "key_name",
			   online->other.label, "path",
			   path_printf("/proc/%d/fd/%d", getpid(), pipe_end).text, "from",
			   options->text[OPT_FROM]);
	return online_call(ctl, online, "bdev_mls_send", params)
		       ?: client_stats(ctl, online->record.name, &online->stats);
}

/* Until the serving process closes the pipe. */
static int
relay(struct ctl *ctl, int from)
{
	static uint8_t buffer[PIPE_BYTES];
	uint64_t sent = 0;
	ssize_t len;
	int rc = 0;

	while (rc == 0 && (len = read_fully(from, buffer, sizeof(buffer))) != 0) {
		rc = len > 0 ? write_out(ctl, buffer, (size_t)len)
			     : fail_with_errno(ctl, "read", "the stream");
		progress_show("send", sent += (uint64_t)len, 0);
	}
	return rc ?: sync_output(ctl);
}

static int
await_outcome(struct ctl *ctl, struct online *online)
{
	static const char *const fields[] = {"snapshot", "receipt", "stream_bytes", "data_bytes",
					     "unmapped_bytes"};
	const uint64_t number = stats_figure(online->stats, "send", "number");
	json_t *send;
	int rc;

	do {
		json_decref(online->stats);
		online->stats = NULL;
		rc = check_interrupt(ctl) ?: client_stats(ctl, online->record.name, &online->stats);
		send = json_object_get(online->stats, "send");
	} while (rc == 0 && stats_figure(online->stats, "send", "number") == number &&
		 strcmp(stats_text(send, "state"), "running") == 0 && poll(NULL, 0, 5) <= 0);
	if (rc != 0) {
		return rc;
	}
	if (stats_figure(online->stats, "send", "number") != number) {
		return mls_error_set(&ctl->error, -EBUSY,
				     "another send began before the outcome of this one was known");
	}
	rc = (int)json_integer_value(json_object_get(send, "code"));
	for (size_t i = 0; i < MLS_COUNT_OF(fields) && rc == 0; i++) {
		json_object_set(ctl->report, fields[i], json_object_get(send, fields[i]));
	}
	return rc == 0 ? 0
		       : mls_error_set(&ctl->error, rc == -EBADMSG ? rc : -EIO, "%s",
				       stats_text(send, "error"));
}

int
online_send(struct ctl *ctl)
{
	const char *from = ctl->options.text[OPT_FROM];
	struct online online;
	int ends[2];
	int rc = prepare(ctl) ?: mls_snapshot_name_check(ctl->options.path, &ctl->error);

	if (rc != 0 || (from != NULL && (rc = mls_snapshot_name_check(from, &ctl->error)) != 0)) {
		return rc;
	}
	if (pipe2(ends, O_CLOEXEC) != 0) {
		return fail_with_errno(ctl, "make", "a pipe");
	}
	rc = online_begin(ctl, &online);
	json_decref(online.stats);
	online.stats = NULL;
	rc = rc ?: snapshot_status(start_sending(ctl, &online, ends[1]));
	close(ends[1]);
	online_release(ctl, &online);
	rc = rc ?: relay(ctl, ends[0]);
	close(ends[0]);
	return online_end(ctl, &online, rc ?: await_outcome(ctl, &online));
}
