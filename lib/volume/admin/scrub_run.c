/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/admin/scrub_run.h"

/* The pause between two probes doubles up to this one's, which is 13 seconds. */
#define LONGEST_PAUSE 9u
/* After so many, which take 6 seconds, the fault may be that of the header itself. */
#define PROBES_BEFORE_MENDING 8u

static int
go_on(const struct mls_scrub_run *run)
{
	return run->scrub->stop || mls_blocks_is_closing(run->state->blocks) ? -ECANCELED : 0;
}

static int
pause_for(struct mls_scrub_run *run, uint64_t delay_ns)
{
	const uint64_t due_ns = mls_fiber_now() + delay_ns;

	while (go_on(run) == 0 && mls_fiber_now() < due_ns) {
		mls_event_wait_until(&run->scrub->changed, due_ns);
	}
	return go_on(run);
}

int
mls_scrub_pace(struct mls_scrub_run *run, uint64_t checked)
{
	struct mls_scrub *scrub = run->scrub;

	scrub->checked_blocks += checked;
	mls_pace_add(&run->pace, scrub->rate_mib, checked);
	mls_fiber_pause();
	while (go_on(run) == 0 && scrub->rate_mib != 0 &&
	       mls_pace_wait(&run->pace, &scrub->changed)) {
	}
	return go_on(run);
}

static int
mend_headers(void *arg)
{
	struct mls_volume_state *state = arg;
	int rc = mls_blocks_writable(state->blocks) ? mls_state_check_headers(state, true) : 0;

	if (rc < 0 && rc != -EAGAIN) {
		return mls_blocks_fail(state->blocks, rc, "mending the header");
	}
	return 0;
}

int
mls_scrub_mend_headers(struct mls_scrub_run *run)
{
	int rc;

	mls_mutex_lock(&run->admin->lock);
	rc = mls_blocks_between_commits(run->state->blocks, mend_headers, run->state);
	mls_mutex_unlock(&run->admin->lock);
	return rc;
}

int
mls_scrub_await_base(struct mls_scrub_run *run)
{
	int rc = -EAGAIN;

	run->scrub->status = MLS_WORK_WAITING;
	for (unsigned probes = 0; rc == -EAGAIN; probes++) {
		mls_blocks_warn(run->state->blocks, "the scrub is waiting: the base fails or "
						    "misreads, even the header");
		rc = pause_for(run, mls_retry_delay_ns(mls_min(probes, LONGEST_PAUSE)));
		rc = rc != 0 ? rc : mls_probe_base(run->state);
		if (rc == -EAGAIN && probes + 1 == PROBES_BEFORE_MENDING) {
			rc = mls_scrub_mend_headers(run);
			rc = rc != 0 ? rc : mls_probe_base(run->state);
			run->scrub->bad_metadata += rc == 0 ? 2 : 0;
		}
	}
	run->scrub->status = MLS_WORK_RUNNING;
	return rc;
}

int
mls_scrub_confirm(struct mls_scrub_run *run, int (*try)(struct mls_scrub_run *run, void *arg),
		  void *arg)
{
	int rc = 1;

	for (unsigned round = 0; rc > 0 && round < MLS_RETRY_ROUNDS;) {
		rc = pause_for(run, mls_retry_delay_ns(round++));
		rc = rc != 0 ? rc : try(run, arg);
		if (rc == -EAGAIN) {
			round = 0;
			rc = mls_scrub_await_base(run);
			rc = rc != 0 ? rc : 1;
		}
	}
	return rc < 0 ? rc : 0;
}
