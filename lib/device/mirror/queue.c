/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/queue.h"

#include "device/mirror/mend.h"
#include "device/mirror/transfer.h"

/* A member that is passed over gets a read this often, to see whether it has recovered. */
#define SAMPLE_NS (250 * MLS_MS)
#define MOST_FAILED_READS 8u

/* A request of the engine's, and its parts, by seat. */
struct operation {
	/* First, since the mirror frees spare ones by it. */
	struct mls_task link;
	struct mls_mirror *mirror;
	struct mls_device_request *origin;
	struct mls_seat *view;
	unsigned pending;
	/* Of a read, when it began; of a flush, the time of mls_changes that it covers. */
	uint64_t began;
	/* Masks of the seats that were given a part, and of those that failed it. */
	unsigned asked;
	unsigned failed;
	int status;
	struct mls_device_request parts[MLS_MAX_MEMBERS];
};

static void
report_unsent(struct mls_task *task)
{
	struct mls_mirror *mirror = MLS_CONTAINER(task, struct mls_mirror, report_unsent);
	struct mls_device_request *request = mirror->unsent;

	mirror->unsent = NULL;
	while (request) {
		struct mls_device_request *next = request->next;

		request->done(request, request->device_data ? 0 : -EIO);
		request = next;
	}
}

static void
end_unsent(struct mls_mirror *mirror, struct mls_device_request *request, bool success)
{
	if (!mirror->unsent) {
		mirror->report_unsent.fn = report_unsent;
		mls_thread_defer(mirror->copies.thread, &mirror->report_unsent);
	}
	request->device_data = success ? mirror : NULL;
	request->next = mirror->unsent;
	mirror->unsent = request;
}

static void
end(struct operation *operation, int status)
{
	struct mls_device_request *origin = operation->origin;

	mls_task_list_push(&operation->mirror->operations, &operation->link);
	origin->done(origin, status);
}

static void
send_part(struct operation *operation, struct mls_seat *seat,
	  void (*done)(struct mls_device_request *part, int status))
{
	const unsigned i = seat - operation->mirror->seats;
	struct mls_device_request *part = &operation->parts[i];

	*part = *operation->origin;
	part->done = done;
	part->arg = operation;
	operation->pending++;
	operation->asked |= 1u << i;
	mls_mirror_send(operation->mirror, seat, part);
}

/* A failure is passed up, since the reader's mending tries the others and repairs this one. */
static void
read_done(struct mls_device_request *part, int status)
{
	struct operation *operation = part->arg;
	struct mls_mirror *mirror = operation->mirror;
	struct mls_seat *seat = &mirror->seats[part - operation->parts];
	const uint64_t now = mls_thread_now(mirror->copies.thread);
	const uint64_t took = now - operation->began;
	uint64_t *latency = &seat->stats.read_latency_ns;

	if (status == 0) {
		seat->failed_reads = 0;
		*latency = took < *latency / 8 || *latency == 0 ? took : (7 * *latency + took) / 8;
	} else if (status != -ETIMEDOUT) {
		seat->stats.errors++;
		seat->shunned_until_ns = now + MLS_SHUN_NS;
		if (++seat->failed_reads >= MOST_FAILED_READS) {
			mls_mirror_drop(mirror, seat, "it fails every read");
		}
	}
	end(operation, status == 0 ? 0 : -EIO);
}

/* The one that should answer first. Latencies within a factor of two count as the same. */
static struct mls_seat *
choose_reader(struct mls_mirror *mirror, uint64_t now)
{
	struct mls_seat *best = NULL;
	uint64_t best_cost = UINT64_MAX;
	uint64_t least = UINT64_MAX;

	MLS_FOR_SEATS(seat, mirror) {
		if (mls_seat_has_commits(seat)) {
			least = mls_min(least, seat->stats.read_latency_ns + 1);
		}
	}
	for (unsigned i = 1; i <= MLS_MAX_MEMBERS; i++) {
		struct mls_seat *seat = &mirror->seats[(mirror->turn + i) % MLS_MAX_MEMBERS];
		uint64_t cost = seat->stats.read_latency_ns;

		if (!mls_seat_has_commits(seat)) {
			continue;
		}
		cost = (cost <= 2 * least ? least : cost) * (mls_lane_load(seat->lane) + 1);
		if (now < seat->shunned_until_ns || seat->stats.state != MLS_MEMBER_CURRENT) {
			cost |= UINT64_C(1) << (now < seat->shunned_until_ns ? 62 : 61);
		} else if (now - seat->last_read_ns > SAMPLE_NS && mls_lane_load(seat->lane) == 0) {
			cost = 0;
		}
		if (cost < best_cost) {
			best = seat;
			best_cost = cost;
		}
	}
	return best;
}

static void
start_read(struct operation *operation)
{
	struct mls_mirror *mirror = operation->mirror;
	const uint64_t now = mls_thread_now(mirror->copies.thread);
	struct mls_seat *seat = choose_reader(mirror, now);

	mirror->turn = seat - mirror->seats;
	operation->began = seat->last_read_ns = now;
	seat->stats.reads++;
	send_part(operation, seat, read_done);
}

static void
read_slowly(void *arg)
{
	struct operation *operation = arg;
	int rc = operation->view ? mls_mirror_transfer(operation->mirror, operation->view,
						       *operation->origin)
				 : mls_mirror_read_roots(operation->mirror, operation->origin);

	end(operation, rc == 0 ? 0 : -EIO);
}

/* Drops those that failed, unless that would leave no member with commits. */
static int
settle(struct operation *operation)
{
	struct mls_mirror *mirror = operation->mirror;
	const bool is_flush = operation->origin->op == MLS_DEVICE_FLUSH;
	bool taken = false;

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		taken |= mls_seat_has_commits(&mirror->seats[i]) && !(operation->failed >> i & 1) &&
			 (is_flush || operation->asked >> i & 1);
	}
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		struct mls_seat *seat = &mirror->seats[i];

		if (operation->failed >> i & 1 && (taken || !mls_seat_has_commits(seat))) {
			mls_mirror_drop(mirror, seat,
					is_flush ? "it failed a flush" : "it failed a write");
		}
	}
	if (taken && is_flush) {
		mirror->changes.flushed = mls_max(mirror->changes.flushed, operation->began);
	}
	return taken ? 0 : operation->status == -EILSEQ ? -EILSEQ : -EIO;
}

static void
change_done(struct mls_device_request *part, int status)
{
	struct operation *operation = part->arg;
	const unsigned i = part - operation->parts;

	if (status != 0) {
		operation->failed |= 1u << i;
		operation->status = status;
		operation->mirror->seats[i].stats.errors += status != -ETIMEDOUT;
	}
	if (--operation->pending > 0) {
		return;
	}
	if (part->op == MLS_DEVICE_WRITE) {
		mls_changes_note(&operation->mirror->changes, part->block, part->count);
	}
	/* An unmap is only a hint. */
	end(operation, part->op == MLS_DEVICE_UNMAP ? 0 : settle(operation));
}

static void
start_change(struct operation *operation)
{
	struct mls_mirror *mirror = operation->mirror;
	struct mls_device_request *request = operation->origin;
	const bool root =
		request->op == MLS_DEVICE_WRITE && mirror->owner->is_root(mirror, request->block);

	if (request->op == MLS_DEVICE_FLUSH) {
		operation->began = ++mirror->changes.now;
	}
	if (root) {
		mls_changes_note_commit(&mirror->changes, mirror->owner->last_commit(mirror) + 1);
	}
	MLS_FOR_SEATS(seat, mirror) {
		if ((root ? mls_seat_has_commits(seat) || seat->joining
			  : mls_seat_takes_writes(seat)) &&
		    mls_lane_offers(seat->lane, request->op)) {
			send_part(operation, seat, change_done);
		}
	}
	if (operation->pending == 0) {
		assert(request->op != MLS_DEVICE_WRITE);
		mirror->changes.flushed = mls_max(mirror->changes.flushed, operation->began);
		mls_task_list_push(&mirror->operations, &operation->link);
		end_unsent(mirror, request, true);
	}
}

void
mls_mirror_submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct mls_mirror *mirror = MLS_CONTAINER(queue, struct mls_mirror, copies.queue);
	struct operation *operation;

	if (!LIST_EMPTY(&mirror->repairs) && mls_repairs_hold(mirror, request)) {
		return;
	}
	operation = (struct operation *)mls_task_list_pop(&mirror->operations);
	operation = operation ? operation : malloc(sizeof(*operation));
	if (!operation) {
		end_unsent(mirror, request, false);
		return;
	}
	memset(operation, 0, offsetof(struct operation, parts));
	operation->mirror = mirror;
	operation->origin = request;
	operation->view = mls_mirror_view(mirror);
	if (request->op != MLS_DEVICE_READ) {
		start_change(operation);
	} else if (!operation->view && !mirror->owner->is_root(mirror, request->block)) {
		start_read(operation);
	} else if (mls_fiber_spawn(mirror->copies.thread, read_slowly, operation) != 0) {
		free(operation);
		end_unsent(mirror, request, false);
	}
}
