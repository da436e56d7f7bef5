/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/common/common.h"

#include <stdarg.h>
#include <stdio.h>

#include "l2_index/lookup.h"

static void
log_line(struct mls_common *common, enum mls_log_level level)
{
	struct mls_executor *executor = mls_thread_executor(common->writer);

	executor->log(executor, level, common->last_error.message);
}

static void
stop_writing(struct mls_common *common, enum mls_state state)
{
	atomic_store(&common->state, state);
	log_line(common, MLS_LOG_ERROR);
	common->wake_all(common);
}

static const char *
cause_of(int status)
{
	switch (status) {
	case -EIO:
		return "the base failed a read, a write or a flush";
	case -EILSEQ:
		return "the base lost writes that it had acknowledged (verify_commits)";
	case -EBADMSG:
		return "the base keeps damaging what is written to it";
	case -EUCLEAN:
		return "the index contradicts itself";
	case -ENOSPC:
		return "the reserved area is full";
	default:
		return strerror(-status);
	}
}

int
mls_fail(struct mls_common *common, int status, const char *what)
{
	if (mls_is_writable(common)) {
		mls_error_set(
			&common->last_error, status,
			"the volume is read-only since %s went wrong: %s; mend that, and open "
			"the volume again to go on from its last commit",
			what, cause_of(status));
		stop_writing(common, MLS_STATE_FAILED);
	}
	return status;
}

void
mls_fence(struct mls_common *common, const char *why)
{
	if (mls_is_writable(common)) {
		mls_error_set(&common->last_error, 0, "the volume is fenced, and read-only: %s",
			      why);
		stop_writing(common, MLS_STATE_FENCED);
	}
}

void
mls_warn(struct mls_common *common, const char *format, ...)
{
	uint64_t now = mls_thread_now(common->writer);
	va_list args;

	/* The reason for a failure matters more than whatever follows from it. */
	if (common->state == MLS_STATE_FAILED || common->state == MLS_STATE_FENCED) {
		return;
	}
	va_start(args, format);
	vsnprintf(common->last_error.message, sizeof(common->last_error.message), format, args);
	va_end(args);
	if (now >= common->next_warning_ns) {
		common->next_warning_ns = now + MLS_SECOND;
		log_line(common, MLS_LOG_WARNING);
	}
}

void
mls_announce(struct mls_common *common, enum mls_log_level level, const char *format, ...)
{
	va_list args;

	if (mls_is_writable(common)) {
		va_start(args, format);
		vsnprintf(common->last_error.message, sizeof(common->last_error.message), format,
			  args);
		va_end(args);
		log_line(common, level);
	}
}

int
mls_note_damage(struct mls_common *common, mls_lba lba, const struct mls_record *record)
{
	struct mls_record current;
	int rc = mls_index_get(&common->index, lba.block, &current);

	common->failed_checks += mls_record_is_put(record);
	if (rc != 0 || !mls_record_same(&current, record)) {
		return rc;
	}
	mls_warn(common, "the data at byte %" PRIu64 " %s", (uint64_t)mls_bytes(lba.block),
		 mls_record_is_put(record) ? "failed its integrity check"
		 : mls_record_unread(record->bytes)
			 ? "cannot be found: its part of the index failed "
			   "its integrity check"
			 : "was given up after damage; write or unmap it");
	/*
	 * A poisoned range says nothing of its other blocks, which newer records may hide it from.
	 */
	if (!mls_damage_has(&common->damage, lba.block)) {
		mls_list_damage(common, lba.block, lba.block + 1);
	}
	return 0;
}
