/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/io/leaves.h"

#include "base/secret.h"
#include "l3_block/io/request.h"

#define MOST_READS 256u
/* A cache that must evict is offered one leaf in so many: one that is used often still gets in. */
#define OFFER_INTERVAL 4u

struct leaf_read {
	struct mls_task task;
	struct mls_device_request request;
	struct mls_leaf_lookup *lookup;
	struct mls_leaf_ref ref;
};

/* A channel's, from its first miss on. In secret memory. */
struct mls_leaf_reader {
	struct mls_aead aead;
	struct mls_leaf_plan plan;
	uint8_t leaf[MLS_BLOCK_SIZE];
	uint32_t opened;
	/* Those that are made have a buffer. */
	struct mls_pool pool;
	uint32_t idle_count;
	struct leaf_read reads[MOST_READS];
};

static int
adopt(struct mls_writer_job *job)
{
	struct mls_leaf_offer *offer = MLS_CONTAINER(job, struct mls_leaf_offer, job);

	mls_index_adopt_leaf(offer->index, &offer->ref, offer->key, offer->leaf);
	return 0;
}

static void
adopted(struct mls_task *task)
{
	atomic_store(&MLS_CONTAINER(task, struct mls_leaf_offer, job.item.task)->taken, false);
}

static void
offer_leaf(const struct leaf_read *read)
{
	const struct mls_channel_links *links = &read->lookup->channel->links;
	struct mls_leaf_reader *reader = read->lookup->channel->leaves;
	struct mls_index *index = &links->common->index;

	if (atomic_load_explicit(&index->cache.crowded, memory_order_relaxed) &&
	    mls_mix(reader->opened++) % OFFER_INTERVAL != 0) {
		return;
	}
	for (unsigned i = 0; i < MLS_LEAF_OFFERS; i++) {
		struct mls_leaf_offer *offer = &links->leaves->offers[i];

		if (!atomic_load_explicit(&offer->taken, memory_order_relaxed) &&
		    !atomic_exchange(&offer->taken, true)) {
			offer->job = (struct mls_writer_job){
				.item = {.home = links->common->writer, .done = adopted},
				.run = adopt};
			offer->index = index;
			offer->ref = read->ref;
			offer->key = read->lookup->first + __builtin_ctz(read->ref.keys);
			memcpy(offer->leaf, reader->leaf, MLS_BLOCK_SIZE);
			mls_writer_job_submit(links->jobs, &offer->job);
			return;
		}
	}
}

static void
leaf_was_read(struct mls_device_request *request, int status)
{
	struct leaf_read *read = request->arg;
	struct mls_leaf_lookup *lookup = read->lookup;
	struct mls_leaf_reader *reader = lookup->channel->leaves;
	bool sound = false;

	if (status == 0) {
		mls_aead_init(&reader->aead, read->ref.entry);
		sound = mls_aead_open(&reader->aead, &mls_aead_single_use, reader->leaf,
				      request->buf, MLS_BLOCK_SIZE, read->ref.entry + MLS_KEY_SIZE);
		mls_wipe(&reader->aead, sizeof(reader->aead));
	}
	mls_wipe(read->ref.entry, MLS_ENTRY_SIZE);
	if (sound) {
		mls_leaf_apply(&read->ref, reader->leaf, lookup->first, lookup->records,
			       lookup->ranks);
		offer_leaf(read);
	}
	lookup->unread += status != 0;
	lookup->spoiled += status == 0 && !sound;
	mls_pool_give(&reader->pool, &read->task);
	reader->idle_count++;
	if (--lookup->pending == 0) {
		lookup->done(lookup);
	}
}

static bool
have_idle_reads(struct mls_channel *channel, uint32_t count)
{
	struct mls_leaf_reader *reader = channel->leaves;

	while (reader->idle_count < count && reader->pool.made < MOST_READS) {
		struct leaf_read *read = &reader->reads[reader->pool.made];

		read->request.buf = mls_disk_alloc(channel->links.common->disk, 1);
		if (!read->request.buf) {
			break;
		}
		mls_count(&channel->writing->tally, sizeof(*read) + MLS_BLOCK_SIZE);
		mls_pool_give(&reader->pool, &read->task);
		reader->pool.made++;
		reader->idle_count++;
	}
	return reader->idle_count >= count;
}

static void
start_read(struct mls_leaf_lookup *lookup, const struct mls_leaf_ref *ref)
{
	struct mls_leaf_reader *reader = lookup->channel->leaves;
	struct mls_device_queue *queue = lookup->channel->port.queue;
	struct leaf_read *read =
		MLS_CONTAINER(mls_pool_take(&reader->pool), struct leaf_read, task);

	reader->idle_count--;
	read->lookup = lookup;
	read->ref = *ref;
	read->request = (struct mls_device_request){
		.op = MLS_DEVICE_READ,
		.block = ref->address,
		.count = 1,
		.buf = read->request.buf,
		.done = leaf_was_read,
		.arg = read,
	};
	queue->submit(queue, &read->request);
}

bool
mls_leaves_look_up(struct mls_leaf_lookup *lookup, const struct mls_view *view)
{
	struct mls_channel *channel = lookup->channel;
	struct mls_leaf_plan *plan;
	bool planned;

	if (!channel->leaves) {
		channel->leaves = mls_secret_alloc(sizeof(*channel->leaves));
	}
	if (!channel->leaves) {
		return false;
	}
	plan = &channel->leaves->plan;
	/* The plan is empty only if the writer has cached the leaf this moment. */
	planned = mls_index_plan_get(&channel->links.common->index, view, lookup->first,
				     lookup->count, lookup->records, plan) &&
		  plan->count > 0 && have_idle_reads(channel, plan->count);
	if (planned) {
		lookup->pending = plan->count;
		atomic_fetch_add_explicit(&channel->links.leaves->reads, plan->count,
					  memory_order_relaxed);
		for (uint32_t i = 0; i < plan->count; i++) {
			start_read(lookup, &plan->leaves[i]);
		}
	}
	mls_wipe(plan->leaves, plan->count * sizeof(*plan->leaves));
	return planned;
}

void
mls_leaves_free(struct mls_channel *channel)
{
	struct mls_leaf_reader *reader = channel->leaves;

	for (uint32_t i = 0; reader && i < reader->pool.made; i++) {
		mls_disk_free(channel->links.common->disk, reader->reads[i].request.buf);
	}
	mls_secret_free(reader, sizeof(*reader));
}

void
mls_leaf_inbox_drain(struct mls_leaf_inbox *inbox)
{
	for (unsigned i = 0; i < MLS_LEAF_OFFERS; i++) {
		while (atomic_load(&inbox->offers[i].taken)) {
			mls_fiber_sleep(10 * MLS_US);
		}
	}
}
