/* SPDX-License-Identifier: BSD-3-Clause */

/* Wiring the parts of L3 together, and starting and stopping their fibers. */

#include "l3_block/clean/survey.h"
#include "l3_block/delta/preserve.h"
#include "l3_block/maintain/index_client.h"
#include "l3_block/maintain/repair.h"
#include "l3_block/maintain/scheduler.h"
#include "l3_block/order/apply.h"
#include "l3_block/order/intake.h"
#include "l3_block/order/place.h"
#include "l3_block/parts.h"
#include "l3_block/snapshot/reclaim.h"

static void
wake_all(struct mls_common *common)
{
	struct mls_blocks *blocks = MLS_CONTAINER(common, struct mls_blocks, common);

	mls_signal_progress(common);
	mls_event_signal(&common->listed);
	mls_event_signal(&blocks->order.to_place);
	mls_event_signal(&blocks->order.to_apply);
	mls_event_signal(&blocks->commit.wanted);
	mls_event_signal(&blocks->maintenance.wanted);
	mls_event_signal(&blocks->deltas.wanted);
	mls_store_want_moves(common->store);
	blocks->order.alert(blocks->order.arg);
}

static void
connect_parts(struct mls_blocks *blocks, const struct mls_blocks_params *params)
{
	const struct mls_volume_params *given = params->volume;
	struct mls_common *common = &blocks->common;
	struct mls_space *space = &blocks->space;
	struct mls_keys *keys = &blocks->keys;
	struct mls_commit *commit = &blocks->commit;
	struct mls_maintenance *maintenance = &blocks->maintenance;
	struct mls_order *order = &blocks->order;

	*common = (struct mls_common){
		.block_size = params->block_size,
		.sync_mode = given->sync_mode,
		.read_only = given->read_only,
		.writer = given->writer.thread,
		.disk = params->disk,
		.store = params->store,
		.size = params->shape.keys[MLS_FAMILY_MAIN],
		.state = given->read_only ? MLS_STATE_READ_ONLY : MLS_STATE_ONLINE,
		.wake_all = wake_all,
		.last_change_ns = mls_thread_now(given->writer.thread),
	};
	memcpy(common->uuid, params->uuid, MLS_UUID_SIZE);
	*space = (struct mls_space){
		.index = &common->index, .damaged = mls_maintenance_damaged, .arg = maintenance};
	*commit =
		(struct mls_commit){common,	      space,
				    params->journal,  params->stamp,
				    &order->to_apply, params->flushed,
				    params->arg,      .atomic = {.common = common, .space = space}};
	*maintenance = (struct mls_maintenance){common, space, keys, .commit = commit};
	blocks->deltas =
		(struct mls_deltas){common, space, maintenance, .journal = params->journal};
	*order = (struct mls_order){common,
				    space,
				    keys,
				    commit,
				    maintenance,
				    params->alert,
				    params->arg,
				    &blocks->buffer,
				    &blocks->deltas,
				    .buffers_writes = !given->no_write_buffer};
	blocks->cleaner = (struct mls_cleaner){common,
					       space,
					       commit,
					       maintenance,
					       order,
					       .tidies = !given->no_cleaner,
					       .unmaps_base = given->device->can_unmap &&
							      !given->no_base_unmap};
	if (given->thin && !given->read_only) {
		blocks->thin = (struct mls_thin){
			common, order, blocks->cleaner.unmaps_base, !given->no_cleaner,
			.grains = {common, space, maintenance, .base = given->thin}};
		blocks->cleaner.unmaps_base = false;
	}
	blocks->seeker.order = order;
	blocks->jobs.common = common;
	blocks->links = (struct mls_channel_links){common,	     keys,
						   &space->segments, &commit->atomic,
						   &blocks->buffer,  &blocks->jobs,
						   &blocks->leaves,  &blocks->seeker,
						   &blocks->scatter, .deltas = &blocks->deltas};
}

static void
connect_placement(struct mls_blocks *blocks, const struct mls_volume_params *given)
{
	mls_scatter_init(&blocks->scatter, &blocks->common);
	mls_supply_want_for_hosts(&blocks->order.supply,
				  given->placement == MLS_PLACEMENT_SEGMENTS);
	blocks->policy = (struct mls_policy){&blocks->order,
					     .chooses = given->placement == MLS_PLACEMENT_AUTO &&
							!given->no_cleaner};
	blocks->defrag = (struct mls_defrag){
		&blocks->order, .scatter = given->no_cleaner ? NULL : &blocks->scatter};
}

/* More than a memtable's worth could not be acknowledged. Writes that wait pass through it too. */
static uint64_t
buffer_blocks(const struct mls_blocks_params *params)
{
	uint64_t mib = params->volume->write_buffer_mib ? params->volume->write_buffer_mib
							: MLS_DEFAULT_WRITE_BUFFER_MIB;

	return mls_min(mib * MLS_MIB / MLS_BLOCK_SIZE,
		       2 * (uint64_t)params->shape.memtable_entries);
}

int
mls_blocks_create(const struct mls_blocks_params *params, struct mls_blocks **made)
{
	struct mls_blocks *blocks = *made = mls_secret_alloc(sizeof(*blocks));
	struct mls_index_params index = {
		.store = params->store,
		.disk = params->disk,
		.compactor = params->volume->compactor.thread,
		.compactor_disk = params->compactor_disk,
		.shape = params->shape,
		.cache_pages = params->cache_pages,
	};
	int rc;

	if (!blocks) {
		return -ENOMEM;
	}
	connect_parts(blocks, params);
	connect_placement(blocks, params->volume);
	index.lock = &blocks->common.lock;
	index.client = mls_maintenance_index_client(&blocks->maintenance);
	rc = mls_index_init(&blocks->common.index, &index);
	if (rc == 0) {
		rc = mls_intake_init(&blocks->order, buffer_blocks(params));
	}
	return rc != 0 ? rc : mls_keys_init(&blocks->keys, params->key_limit, params->key_blocks);
}

int
mls_blocks_start(struct mls_blocks *blocks)
{
	const struct {
		void (*main)(void *arg);
		void *arg;
	} fibers[] = {{mls_placer_main, &blocks->order},
		      {mls_applier_main, &blocks->order},
		      {mls_committer_main, &blocks->commit},
		      {mls_maintenance_main, &blocks->maintenance}};
	int rc = 0;

	for (size_t i = 0; i < MLS_COUNT_OF(fibers) && rc == 0; i++) {
		rc = mls_fiber_group_spawn(&blocks->fibers, blocks->common.writer, fibers[i].main,
					   fibers[i].arg);
	}
	if (rc == 0 && mls_is_thin(&blocks->thin)) {
		rc = mls_fiber_group_spawn(&blocks->fibers, blocks->common.writer,
					   mls_provisioner_main, &blocks->thin);
		rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_shrinker_main, &blocks->thin);
	}
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_cleaner_main, &blocks->cleaner);
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_policy_main, &blocks->policy);
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_defrag_main, &blocks->defrag);
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_repair_main, &blocks->maintenance);
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_recheck_main, &blocks->order);
	rc = rc != 0 ? rc : mls_blocks_spawn(blocks, mls_reclaim_main, &blocks->order);
	if (rc == 0 && mls_atomic_must_find_dead(&blocks->commit.atomic)) {
		rc = mls_blocks_request(
			blocks, (struct mls_work){.kind = MLS_WORK_FIND_ALL_DEAD, .wait = true});
		rc = rc != 0 ? rc : mls_commit_now(&blocks->commit, NULL);
	}
	/* A volume whose maintenance is stalled must open, or nobody could give the damage up. */
	return rc == -EAGAIN ? 0 : rc;
}

void
mls_blocks_stop(struct mls_blocks *blocks)
{
	mls_wind_down(&blocks->common, false);
	mls_fiber_group_join(&blocks->background);
	mls_order_drain(&blocks->order);
	mls_leaf_inbox_drain(&blocks->leaves);
	mls_wind_down(&blocks->common, true);
	mls_writer_jobs_stop(&blocks->jobs);
	mls_fiber_group_join(&blocks->fibers);
	/* The bells' tasks are part of the volume. */
	while (blocks->buffer.doorbell_rung || blocks->scatter.ringing) {
		mls_fiber_sleep(MLS_US);
	}
}

void
mls_blocks_commit_last(struct mls_blocks *blocks)
{
	if (mls_commit_is_free(&blocks->commit) && mls_store_has_changes(blocks->common.store)) {
		mls_commit_now(&blocks->commit, NULL);
	}
}

void
mls_blocks_destroy(struct mls_blocks *blocks)
{
	mls_intake_destroy(&blocks->order);
	mls_preserver_destroy(&blocks->deltas);
	mls_encoder_free(&blocks->commit.bytes);
	mls_damage_clear(&blocks->common.damage);
	mls_damage_clear(&blocks->common.suspects);
	mls_grains_destroy(&blocks->thin.grains);
	mls_space_destroy(&blocks->space);
	mls_keys_destroy(&blocks->keys);
	mls_index_destroy(&blocks->common.index);
	mls_grace_destroy(&blocks->common.reads);
	mls_grace_destroy(&blocks->common.writes);
	mls_secret_free(blocks, sizeof(*blocks));
}
