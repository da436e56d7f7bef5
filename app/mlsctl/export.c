/* SPDX-License-Identifier: BSD-3-Clause */

/* export: the volume's content in clear. What --salvage cannot read is zeroes. */

#include "commands.h"

#include <unistd.h>

#include "mls/salvage.h"

#include "files.h"
#include "report.h"
#include "session.h"
#include "snapshot/snapshots.h"
#include "terminal.h"
#include "text.h"

struct export_job {
	struct ctl *ctl;
	struct output output;
	uint64_t size;
	/* How much of the output is done. */
	uint64_t position;
	uint64_t written;
	uint8_t *buf;

	struct mls_salvage salvage;
	/* Set if the salvage was ended from here, with `ctl->error` saying why. */
	int salvage_status;
	json_t *lost_ranges;
	json_t *stale_ranges;
};

/* Goes on to `offset` with zeroes, which in a new file are a hole. Returns as write_fully. */
static int
skip_to(struct export_job *job, uint64_t offset)
{
	static uint8_t zeroes[CHUNK_SIZE];

	if (job->output.temporary != NULL) {
		job->position = offset;
		return lseek(job->output.fd, (off_t)offset, SEEK_SET) < 0 ? -1 : 0;
	}
	while (job->position < offset) {
		size_t len = mls_min(offset - job->position, sizeof(zeroes));

		if (write_fully(job->output.fd, zeroes, len) != 0) {
			return -1;
		}
		job->position += len;
		progress_show("export", job->position, job->size);
	}
	return 0;
}

static int
write_chunk(struct export_job *job, uint64_t offset, const uint8_t *data, size_t len)
{
	struct mls_range run;
	size_t at = 0;

	while (next_data_run(data, len, &at, &run)) {
		if (skip_to(job, offset + run.offset) != 0 ||
		    write_fully(job->output.fd, data + run.offset, run.length) != 0) {
			return fail_with_errno(job->ctl, "write to", job->output.name);
		}
		job->position += run.length;
		job->written += run.length;
	}
	return 0;
}

static bool
is_loss(int rc)
{
	return rc == -EBADMSG || rc == -EIO;
}

static int
read_chunk(struct export_job *job, uint64_t offset, size_t len)
{
	struct ctl *ctl = job->ctl;
	int rc = volume_io(ctl, MLS_IO_READ, offset, job->buf, len);

	if (!is_loss(rc)) {
		return rc;
	}
	for (size_t at = 0; at < len; at += MLS_BLOCK_SIZE) {
		rc = volume_io(ctl, MLS_IO_READ, offset + at, job->buf + at, MLS_BLOCK_SIZE);
		if (rc != 0) {
			return mls_error_set(
				&ctl->error, rc, "the %s is damaged at offset %" PRIu64 "%s",
				ctl->snapshot.id != 0 ? "snapshot" : "volume", offset + at,
				ctl->snapshot.id != 0 ? ""
						      : "; --salvage exports all that can be read");
		}
	}
	return 0;
}

static int
copy_range(void *arg, struct mls_range range)
{
	struct export_job *job = arg;
	uint64_t end = range.offset + range.length;
	int rc = 0;

	for (uint64_t offset = range.offset; rc == 0 && offset < end; offset += CHUNK_SIZE) {
		size_t len = mls_min(end - offset, CHUNK_SIZE);

		progress_show("export", offset, job->size);
		if ((rc = check_interrupt(job->ctl)) == 0 &&
		    (rc = read_chunk(job, offset, len)) == 0) {
			rc = write_chunk(job, offset, job->buf, len);
		}
	}
	return rc;
}

static int
save_run(struct mls_salvage *salvage, const struct mls_salvage_run *run)
{
	struct export_job *job = MLS_CONTAINER(salvage, struct export_job, salvage);
	int rc = check_interrupt(job->ctl);

	progress_show("export", run->range.offset, job->size);
	if (run->verdict != MLS_SALVAGE_CURRENT) {
		report_range(run->verdict == MLS_SALVAGE_LOST ? job->lost_ranges
							      : job->stale_ranges,
			     run->range);
	}
	if (rc == 0 && run->data != NULL) {
		rc = write_chunk(job, run->range.offset, run->data, run->range.length);
	}
	job->salvage_status = rc;
	return rc;
}

static int
salvage_all(struct export_job *job)
{
	struct ctl *ctl = job->ctl;
	int rc;

	job->lost_ranges = report_list(ctl, "lost_ranges");
	job->stale_ranges = report_list(ctl, "stale_ranges");
	job->salvage.visit = save_run;
	mls_volume_salvage(ctl->volume, &job->salvage, &ctl->call);
	rc = mls_loop_wait(ctl->loop);
	if (rc != 0 && job->salvage_status == 0) {
		ctl->error = ctl->call.error;
	}
	return rc;
}

static int
copy(struct export_job *job)
{
	struct ctl *ctl = job->ctl;
	struct output *output = &job->output;
	struct mls_info info;
	int rc;

	mls_volume_get_info(ctl->volume, &info);
	job->size = ctl->snapshot.size_bytes ?: info.size_bytes;
	rc = output_open(ctl, output, ctl->options.path, job->size);
	if (rc != 0) {
		return rc;
	}
	rc = ctl->params.salvage ? salvage_all(job) : volume_for_each_mapped(ctl, copy_range, job);
	if (rc == 0 && (skip_to(job, job->size) != 0 ||
			(output->temporary && ftruncate(output->fd, (off_t)job->size) != 0))) {
		rc = fail_with_errno(ctl, "write to", output->name);
	}
	return output_close(ctl, output, rc);
}

static void
report_salvage_damage(struct ctl *ctl, uint32_t damage)
{
	static const struct {
		enum mls_salvage_damage bit;
		const char *name;
	} parts[] = {
		{MLS_SALVAGE_JOURNAL, "journal"},     {MLS_SALVAGE_LINEAGE, "lineage"},
		{MLS_SALVAGE_KEYS, "keys"},	      {MLS_SALVAGE_WAL, "wal"},
		{MLS_SALVAGE_INDEX, "index"},	      {MLS_SALVAGE_DATA, "data"},
		{MLS_SALVAGE_FRESHNESS, "freshness"},
	};
	json_t *list = report_list(ctl, "damaged");

	for (size_t i = 0; i < MLS_COUNT_OF(parts); i++) {
		if (damage & parts[i].bit) {
			json_array_append_new(list, json_string(parts[i].name));
		}
	}
}

static int
report_salvage(struct export_job *job)
{
	const struct mls_salvage *salvage = &job->salvage;
	const bool stale = salvage->stale_bytes > 0;
	struct ctl *ctl = job->ctl;

	report_salvage_damage(ctl, salvage->damage);
	report_flag(ctl, "may_be_stale", stale);
	report_number(ctl, "stale_bytes", salvage->stale_bytes);
	if (stale) {
		report_unknown(ctl, "lost_bytes");
	} else {
		report_number(ctl, "lost_bytes", salvage->lost_bytes);
	}
	report_number(ctl, "lost_at_most_bytes", salvage->lost_at_most_bytes);
	if (stale) {
		return mls_error_set(
			&ctl->error, -EBADMSG,
			"WARNING: the stale ranges of %s MAY BE OUT OF DATE, and there is no "
			"telling which blocks are. Up to %s is lost or old. Check the file "
			"system or database in it before you trust it",
			job->output.name, size_text(salvage->lost_at_most_bytes).text);
	}
	if (salvage->lost_bytes > 0) {
		return mls_error_set(&ctl->error, -EBADMSG,
				     "%s could not be read; the listed ranges of %s are zeroes",
				     size_text(salvage->lost_bytes).text, job->output.name);
	}
	return 0;
}

int
command_export(struct ctl *ctl)
{
	bool salvage = ctl->options.text[OPT_SALVAGE] != NULL;
	const char *snapshot = ctl->options.text[OPT_SNAPSHOT];
	struct export_job job = {.ctl = ctl};
	int rc;

	ctl->stdout_has_data = is_stdio_path(ctl->options.path);
	if (ctl->stdout_has_data && isatty(STDOUT_FILENO)) {
		return mls_error_set(&ctl->error, -EINVAL, "standard output is a terminal");
	}
	if (salvage && snapshot != NULL) {
		return mls_error_set(&ctl->error, -EINVAL, "--salvage cannot read a snapshot");
	}
	ctl->params.salvage = salvage;
	rc = volume_open(ctl, READ_ONLY);
	if (rc != 0 || (snapshot != NULL && (rc = snapshot_select(ctl, snapshot)) != 0)) {
		return rc;
	}
	job.buf = mls_secret_alloc(CHUNK_SIZE);
	rc = job.buf != NULL ? copy(&job) : mls_error_set(&ctl->error, -ENOMEM, "out of memory");
	mls_secret_free(job.buf, CHUNK_SIZE);
	if (rc != 0) {
		json_object_clear(ctl->report);
		return rc;
	}
	report_number(ctl, "size_bytes", job.size);
	report_number(ctl, "data_bytes", job.written);
	return salvage ? report_salvage(&job) : 0;
}
