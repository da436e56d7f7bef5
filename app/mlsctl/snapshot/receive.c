/* SPDX-License-Identifier: BSD-3-Clause */

/* receive: applies a stream from standard input, all of it or nothing. */

#include "../commands.h"

#include <fcntl.h>
#include <unistd.h>

#include "mls/stream.h"

#include "../files.h"
#include "../format.h"
#include "../report.h"
#include "../session.h"
#include "../terminal.h"
#include "snapshots.h"
#include "stream_key.h"

struct receive_job {
	struct ctl *ctl;
	struct mls_receive_params params;
	struct mls_stream_info info;
	/* The image did not exist before. */
	bool made_file;
	/* The bytes that were read last. */
	ssize_t len;
	uint8_t buffer[CHUNK_SIZE];
};

static int
read_input(struct receive_job *job, size_t len)
{
	job->len = read_fully(STDIN_FILENO, job->buffer, len);
	return job->len < 0 ? fail_with_errno(job->ctl, "read", "standard input")
			    : check_interrupt(job->ctl);
}

static int
make_volume(struct receive_job *job)
{
	struct ctl *ctl = job->ctl;

	if (job->info.incremental) {
		return mls_error_set(
			&ctl->error, -ESTALE,
			"the stream is out of order: it is incremental, and %s holds no "
			"volume; receive the full stream first",
			ctl->options.image);
	}
	job->made_file = ctl->options.mirror_count == 0 && access(ctl->options.image, F_OK) != 0;
	ctl->params.block_size = job->info.block_size;
	return volume_make(ctl, mls_max(job->info.size_bytes, ctl->options.number[OPT_VOLUME_SIZE]),
			   false);
}

/* What the start of the stream shows to be wrong is refused before the image is touched. */
static int
open_target(struct receive_job *job)
{
	struct ctl *ctl = job->ctl;
	const bool vacant = image_is_vacant(ctl);
	int rc = vacant ? 0 : session_read_keys(ctl);

	rc = rc ?: stream_key_read(ctl, !vacant) ?: read_input(job, MLS_STREAM_START_SIZE);
	rc = rc
		     ?: mls_stream_inspect(&job->params, job->buffer, (size_t)job->len, &job->info,
					   &ctl->error);
	rc = rc ?: vacant ? make_volume(job) : volume_open(ctl, READ_WRITE);
	if (rc == 0) {
		mls_channel_close(ctl->channel);
		ctl->channel = NULL;
	}
	return rc;
}

static int
feed(struct receive_job *job, struct mls_receiver *receiver)
{
	struct ctl *ctl = job->ctl;
	int rc = 0;

	while (rc == 0 && job->len > 0) {
		mls_receiver_feed(receiver, job->buffer, (size_t)job->len, &ctl->call);
		rc = volume_wait(ctl) ?: read_input(job, sizeof(job->buffer));
		mls_receiver_get_info(receiver, &job->info);
		progress_show("receive", job->info.position, job->info.size_bytes);
	}
	if (rc != 0) {
		mls_receiver_abort(receiver, &ctl->call);
		mls_loop_wait(ctl->loop);
		return rc;
	}
	mls_receiver_finish(receiver, &ctl->call);
	return volume_wait(ctl);
}

static int
receive(struct receive_job *job)
{
	struct ctl *ctl = job->ctl;
	struct mls_receiver *receiver = NULL;
	int rc = open_target(job);

	rc = rc ?: mls_receiver_create(ctl->volume, &job->params, &receiver, &ctl->error);
	rc = rc ?: feed(job, receiver);
	mls_receiver_destroy(receiver);
	/* An anchor names the new volume by now, and would refuse another. */
	if (rc != 0 && job->made_file && ctl->params.anchor == NULL) {
		unlink(ctl->options.image);
	}
	return rc;
}

int
command_receive(struct ctl *ctl)
{
	static struct receive_job job;
	int rc;

	if (isatty(STDIN_FILENO)) {
		return mls_error_set(
			&ctl->error, -EINVAL,
			"standard input is a terminal; give it a stream from \"mlsctl send\"");
	}
	fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)CHUNK_SIZE);
	/* Here the receipt is the stream's, not the target's. */
	job.ctl = ctl;
	job.params = (struct mls_receive_params){&ctl->keys->other, .receipt = ctl->params.receipt};
	ctl->params.receipt = ctl->options.text[OPT_RECEIPT] = NULL;
	rc = claim_stdin(ctl) ?: stream_key_check(ctl) ?: receive(&job);
	if (rc != 0) {
		return snapshot_status(rc);
	}
	report_text(ctl, "snapshot", job.info.snapshot);
	report_text(ctl, "receipt", job.info.receipt);
	report_number(ctl, "data_bytes", job.info.data_bytes);
	report_number(ctl, "unmapped_bytes", job.info.unmapped_bytes);
	return 0;
}
