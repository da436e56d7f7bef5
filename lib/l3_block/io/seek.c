/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/seek.h"

#include "l2_index/lookup.h"
#include "l2_index/scan.h"
#include "l3_block/order/intake.h"

/* So many blocks are looked up one by one, which is cheaper than setting up a scan. */
#define LOOK_UPS 256u
#define FIRST_SPAN 4096u
#define FOUND 1

/* What lives in mls_io.engine. */
struct __attribute__((may_alias)) seek {
	struct mls_writer_job job;
	struct mls_seeker *seeker;
};

_Static_assert(sizeof(struct seek) <= sizeof(((struct mls_io *)0)->engine), "room in mls_io");

struct search {
	struct mls_scan scan;
	bool for_data;
	/* No block from the start of the search up to here is what it looks for. */
	uint64_t at;
};

static int
visit(struct mls_scan *scan, const uint8_t *records, size_t count)
{
	struct search *search = MLS_CONTAINER(scan, struct search, scan);

	if (search->for_data) {
		search->at = mls_max(search->at, mls_record_key(records));
		return FOUND;
	}
	for (const uint8_t *record = records; count-- > 0; record += MLS_RECORD_SIZE) {
		if (mls_record_key(record) > search->at) {
			return FOUND;
		}
		search->at = mls_max(search->at, mls_record_end(record));
	}
	mls_fiber_pause();
	return 0;
}

/* Returns FOUND, 0 if it reached `size`, or an errno. */
static int
find(struct search *search, struct mls_index *index, uint64_t size)
{
	int rc = 0;

	for (unsigned i = 0; i < LOOK_UPS && search->at < size; i++, search->at++) {
		struct mls_record record;

		rc = mls_index_get(index, search->at, &record);
		if (rc != 0 || (mls_record_kind(record.bytes) != MLS_HOLE) == search->for_data) {
			return rc != 0 ? rc : FOUND;
		}
	}
	/* A scan sorts the memtables' share of its range, so the first ones are short. */
	for (uint64_t span = FIRST_SPAN; rc == 0 && search->at < size; span *= 8) {
		const uint64_t end = mls_min(size, search->at + span);

		search->scan = (struct mls_scan){
			.family = MLS_FAMILY_MAIN, .first = search->at, .end = end, .visit = visit};
		rc = mls_index_scan(index, &search->scan);
		if (rc == 0 && !search->for_data && search->at < end) {
			return FOUND;
		}
		search->at = rc == 0 ? mls_max(search->at, end) : search->at;
	}
	return rc;
}

static struct mls_io *
io_of(struct mls_writer_job *job)
{
	return MLS_CONTAINER((void *)job, struct mls_io, engine);
}

/* What cannot be looked up counts as data: a copy must try to read it, and not skip it. */
static int
run_seek(struct mls_writer_job *job)
{
	struct mls_seeker *seeker = ((struct seek *)job)->seeker;
	struct mls_order *order = seeker->order;
	struct mls_io *io = io_of(job);
	const uint64_t size = order->common->size;
	uint64_t first = io->offset / MLS_BLOCK_SIZE;
	struct search search = {.for_data = io->type == MLS_IO_SEEK_DATA, .at = first};
	int rc = mls_order_drain(order);
	const uint64_t unmaps = order->stats.unmaps;

	if (!search.for_data && seeker->unmaps == unmaps && first >= seeker->first &&
	    first < seeker->end) {
		first = seeker->first;
		search.at = seeker->end;
	}
	rc = rc != 0 ? rc : find(&search, &order->common->index, size);
	if (rc >= 0 && !search.for_data) {
		*seeker = (struct mls_seeker){order, first, search.at, unmaps};
	}
	io->offset =
		mls_max(io->offset,
			mls_bytes(rc < 0 && !search.for_data ? size : mls_min(search.at, size)));
	return 0;
}

/* All of a snapshot counts as data. */
static int
find_only_data(struct mls_writer_job *job)
{
	if (io_of(job)->type == MLS_IO_SEEK_HOLE) {
		io_of(job)->offset = mls_bytes(((struct seek *)job)->seeker->order->common->size);
	}
	return 0;
}

static void
seek_done(struct mls_task *task)
{
	struct mls_writer_job *job = MLS_CONTAINER(task, struct mls_writer_job, item.task);

	io_of(job)->done(io_of(job), job->item.status);
}

void
mls_seek_start(struct mls_channel *channel, struct mls_io *io)
{
	struct seek *seek = (struct seek *)io->engine;

	*seek = (struct seek){{{.home = channel->port.thread, .done = seek_done}, run_seek},
			      channel->links.seeker};
	if (channel->links.snapshot != MLS_LIVE) {
		seek->job.run = find_only_data;
	}
	mls_writer_job_submit(channel->links.jobs, &seek->job);
}
