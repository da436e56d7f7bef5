/* SPDX-License-Identifier: BSD-3-Clause */

/* defrag, on an image and on an open volume. */

#include "commands.h"

#include "report.h"
#include "served/online.h"
#include "session.h"
#include "terminal.h"

static int
conclude(struct ctl *ctl, enum mls_work_status status, uint64_t moved_bytes, const char *last_error)
{
	report_number(ctl, "moved_bytes", moved_bytes);
	switch (status) {
	case MLS_WORK_CLEAN:
		return 0;
	case MLS_WORK_DAMAGED:
		return mls_error_set(&ctl->error, -EBADMSG,
				     "some blocks cannot be read, and stay where they are: "
				     "\"mlsctl check\" lists them");
	case MLS_WORK_STOPPED:
		return mls_error_set(&ctl->error, -EIO, "the defragmentation was stopped");
	default:
		return mls_error_set(&ctl->error, -EIO, "could not finish: %s", last_error);
	}
}

int
command_defrag(struct ctl *ctl)
{
	struct mls_stats stats;
	time_t since = 0;
	int rc = volume_open(ctl, READ_WRITE);

	if (rc != 0) {
		return rc;
	}
	rc = mls_volume_defrag_start(ctl->volume, (uint32_t)ctl->options.number[OPT_RATE_MIB]);
	if (rc != 0) {
		return mls_error_set(&ctl->error, rc, "%s cannot be written", ctl->options.image);
	}
	while ((rc = volume_poll(ctl, &stats)) == 0 && stats.defrag_running &&
	       !work_is_stuck(stats.defrag_status, &since)) {
		progress_show("defrag", stats.defrag_position_bytes, stats.space_size_bytes);
	}
	return rc != 0 ? rc
		       : conclude(ctl, stats.defrag_status, stats.defrag_moved_bytes,
				  stats.last_error.message);
}

static uint64_t
figure(const struct online *online, const char *name)
{
	return stats_figure(online->stats, "defrag", name);
}

static int
follow(struct ctl *ctl, struct online *online, uint64_t moved_before)
{
	time_t since = 0;
	int rc;

	while ((rc = online_poll(ctl, online)) == 0 && figure(online, "running") != 0 &&
	       !work_is_stuck(figure(online, "status"), &since)) {
		progress_show("defrag", figure(online, "position_bytes"),
			      stats_figure(online->stats, "space", "size_bytes"));
	}
	return rc != 0 ? rc
		       : conclude(ctl, figure(online, "status"),
				  figure(online, "moved_bytes") - moved_before,
				  stats_text(online->stats, "last_error"));
}

int
online_defrag(struct ctl *ctl)
{
	const json_int_t rate = (json_int_t)ctl->options.number[OPT_RATE_MIB];
	struct online online;
	int rc = online_begin(ctl, &online);

	rc = rc ?: online_poll(ctl, &online) ?: online_call(ctl, &online, "bdev_mls_defrag", json_pack("{sI}", "rate_mib", rate));
	online_release(ctl, &online);
	return online_end(ctl, &online, rc ?: follow(ctl, &online, figure(&online, "moved_bytes")));
}
