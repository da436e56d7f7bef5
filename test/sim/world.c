/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/world.h"

#include "l3_block/parts.h"
#include "volume/format/geometry.h"
#include "volume/volume.h"

struct setup
setup_plain(void)
{
	return (struct setup){
		.size = 400,
		.block_size = MLS_BLOCK_SIZE,
		.tuning = sim_tiny_tuning(),
		.latency_ns = 200 * SIM_US,
	};
}

struct setup
setup_random(struct sim_rng *rng)
{
	static const enum mls_sync_mode modes[] = {MLS_SYNC_ORDERED, MLS_SYNC_ORDERED,
						   MLS_SYNC_ORDERED, MLS_SYNC_ATOMIC,
						   MLS_SYNC_ATOMIC,  MLS_SYNC_WRITE_THROUGH};
	struct setup setup = setup_plain();

	setup.size += sim_below(rng, 600);
	setup.block_size = sim_one_in(rng, 4) ? SIM_SECTOR : MLS_BLOCK_SIZE;
	setup.spare_percent = sim_one_in(rng, 2) ? sim_between(rng, 5, 30) : 0;
	setup.sync_mode = modes[sim_below(rng, SIM_COUNT(modes))];
	setup.tuning.memtable_entries = 32u << sim_below(rng, 4);
	setup.tuning.table_leaves = sim_one_in(rng, 2) ? 1 : sim_between(rng, 2, 4);
	setup.tuning.level_ratio = sim_one_in(rng, 4) ? 3 : 2;
	setup.tuning.merkle_fanout = sim_one_in(rng, 2) ? 3 : sim_between(rng, 4, 85);
	setup.tuning.journal_edits = sim_between(rng, 2, 8);
	setup.tuning.cache_pages = sim_one_in(rng, 4) ? 128 : 48;
	setup.tuning.data_keys = sim_one_in(rng, 2) ? 8 : 0;
	setup.anchored = sim_one_in(rng, 3);
	setup.no_flush = sim_one_in(rng, 12);
	setup.no_unmap = sim_one_in(rng, 4);
	setup.no_cleaner = sim_one_in(rng, 8);
	setup.one_thread = sim_one_in(rng, 3);
	setup.verify_commits = sim_one_in(rng, 10);
	setup.latency_ns = 10 * SIM_US << sim_below(rng, 9);
	setup.writer_lag_ns = sim_one_in(rng, 4) ? 300 * SIM_US : 0;
	setup.compactor_lag_ns = sim_one_in(rng, 3) ? 3 * SIM_MS : 0;
	setup.no_write_buffer = sim_one_in(rng, 5);
	setup.placement = sim_mix(rng->state) % (MLS_PLACEMENT_SEGMENTS + 1);
	return setup;
}

static void
crash_point(void *arg)
{
	struct world *world = arg;

	if (world->at_crash_point != NULL) {
		world->at_crash_point(world);
	}
}

void
world_mark_crash_point(struct world *world)
{
	if (world->at_crash_point != NULL) {
		sim_after(&world->v.executor, 0, crash_point, world);
	}
}

static void
request_ended(void *arg, const struct mls_device_request *request)
{
	if (request->op == MLS_DEVICE_WRITE || request->op == MLS_DEVICE_UNMAP) {
		crash_point(arg);
	}
}

/* A buffer for a read is looked at only where the device has wiped out its last owner's data. */
static void
request_submitted(void *arg, const struct mls_device_request *request)
{
	const struct world *world = arg;
	size_t stride = request->op == MLS_DEVICE_WRITE ? SIM_SECTOR : MLS_BLOCK_SIZE;

	SIM_REQUIRE(request->op == MLS_DEVICE_READ || request->op == MLS_DEVICE_FLUSH ||
			    !world->v.params.read_only,
		    "a read-only volume changes block %" PRIu64, request->block);
	if (request->op != MLS_DEVICE_READ && request->op != MLS_DEVICE_WRITE) {
		return;
	}
	for (size_t at = 0; at < request->count * MLS_BLOCK_SIZE; at += stride) {
		SIM_REQUIRE(!pattern_starts_at((const char *)request->buf + at),
			    "the base is handed plaintext, at block %" PRIu64, request->block);
	}
}

static uint64_t
smallest_base(const struct setup *setup)
{
	struct mls_geometry geometry = {0};
	uint64_t blocks = setup->size;

	while (geometry.size < setup->size) {
		blocks += setup->tuning.segment_blocks;
		geometry = (struct mls_geometry){
			.block_size = setup->block_size,
			.spare_percent = setup->spare_percent != 0 ? setup->spare_percent
								   : MLS_DEFAULT_SPARE_PERCENT};
		mls_geometry_plan(&geometry, blocks, &setup->tuning, NULL);
	}
	return blocks;
}

struct world *
world_create(const struct setup *setup, struct sim_rng *rng)
{
	struct world *world = sim_alloc(sizeof(*world));
	struct sim_volume *v = &world->v;

	world->setup = *setup;
	world->setup.blocks = setup->blocks != 0 ? setup->blocks : smallest_base(setup);
	world->rng.state = sim_next(rng);
	world->identity.keys_before = world->identity.keys_after = 1;
	sim_volume_init(v, sim_next(rng), world->setup.blocks, NULL);
	sim_anchor_init(&world->anchor);
	world->anchor.on_swap = crash_point;
	world->anchor.hook_arg = world;

	v->device.base.can_flush = !setup->no_flush;
	v->device.base.can_unmap = !setup->no_unmap;
	v->device.latency_ns = setup->latency_ns;
	v->device.on_submit = request_submitted;
	v->device.on_end = request_ended;
	v->device.hook_arg = world;
	sim_thread_set_lag(&v->executor, v->params.writer.thread, setup->writer_lag_ns);
	sim_thread_set_lag(&v->executor, v->params.compactor.thread, setup->compactor_lag_ns);

	v->tuning = setup->tuning;
	v->params.block_size = setup->block_size;
	v->params.spare_percent = setup->spare_percent;
	v->params.sync_mode = setup->sync_mode;
	v->params.no_cleaner = setup->no_cleaner;
	v->params.placement = setup->no_cleaner ? MLS_PLACEMENT_GAPS : setup->placement;
	v->params.no_write_buffer = setup->no_write_buffer;
	v->params.verify_commits = setup->verify_commits;
	v->params.anchor = setup->anchored ? &world->anchor.base : NULL;
	if (setup->one_thread) {
		v->params.compactor = (struct mls_port){0};
	}
	return world;
}

struct world *
world_start(const struct setup *setup, struct sim_rng *rng)
{
	struct world *world = world_create(setup, rng);

	world_format(world);
	return world;
}

struct world *
world_spawn(struct world *parent, const struct snapshot *snapshot)
{
	struct world *world = world_create(&parent->setup, &parent->rng);
	unsigned keys = parent->identity.keys_before & parent->identity.keys_after;

	world->conduct = parent->conduct == CONDUCT_HOSTILE ? CONDUCT_HOSTILE : CONDUCT_HONEST;
	world->identity = parent->identity;
	world->model = parent->model;
	world->album = parent->album;
	world->may_run_out = parent->may_run_out;
	memcpy(world->relatives, parent->relatives, sizeof(world->relatives));
	world->v.key = sim_key(__builtin_ctz(keys));
	world_restore(world, snapshot);
	return world;
}

void
world_detach(struct world *world)
{
	world->model = model_clone(world->model);
	world->owns_model = true;
}

void
world_destroy(struct world *world)
{
	world->at_crash_point = NULL;
	if (world->v.volume != NULL) {
		world_close(world);
	}
	g_tally.device_faults += world->v.device.faults_struck;
	g_tally.anchor_faults += world->anchor.faults_struck;
	sim_volume_fini(&world->v);
	if (world->owns_model) {
		model_destroy(world->model);
	}
	free(world);
}

static uint32_t
format_version_of(const struct world *world)
{
	struct mls_info info;

	mls_volume_get_info(world->v.volume, &info);
	return info.format_version;
}

enum mls_data_cipher
world_any_cipher(const struct world *world)
{
	const uint64_t version =
		world->v.volume != NULL ? format_version_of(world) : world->v.params.format_version;

	return version != 1 && sim_mix(world->rng.state) % 2 ? MLS_CIPHER_AEGIS
							     : MLS_CIPHER_AES256_GCM;
}

void
world_format(struct world *world)
{
	int status;

	world->v.params.cipher = world_any_cipher(world);
	status = sim_volume_format(&world->v);
	world->v.params.cipher = MLS_CIPHER_UNSPECIFIED;
	SIM_REQUIRE(status == 0, "format: %d, %s", status, world->v.error.message);
	if (world->owns_model) {
		model_destroy(world->model);
	}
	world->identity.size_before = sim_volume_size(&world->v);
	world->model = model_create(world->setup.block_size, world->identity.size_before,
				    world->setup.sync_mode == MLS_SYNC_ATOMIC);
	world->owns_model = true;
}

static uint64_t
changes_to_base(const struct world *world)
{
	const uint64_t *requests = world->v.device.requests;

	return requests[MLS_DEVICE_WRITE] + requests[MLS_DEVICE_UNMAP];
}

static uint64_t
faults_struck(const struct world *world)
{
	return world->v.device.faults_struck + world->anchor.faults_struck;
}

int
world_try_open(struct world *world)
{
	uint64_t changes = changes_to_base(world), faults = faults_struck(world);
	int status = sim_volume_open(&world->v);
	const char *message = world->v.error.message;

	if (status != 0) {
		SIM_REQUIRE(message[0] != '\0', "an open is refused with %d and no reason", status);
		SIM_REQUIRE(changes_to_base(world) == changes || faults_struck(world) != faults,
			    "a refused open changed the base: %s", message);
	}
	return status;
}

void
world_open(struct world *world)
{
	int status = world_try_open(world);

	SIM_REQUIRE(status == 0, "open: %d, %s", status, world->v.error.message);
}

void
world_expect_refusal(struct world *world, int status, const char *word)
{
	int got = world_try_open(world);

	SIM_REQUIRE(got == status && strstr(world->v.error.message, word) != NULL,
		    "an open should be refused with %d and \"%s\", but gave %d: %s", status, word,
		    got, world->v.error.message);
}

void
world_close(struct world *world)
{
	struct mls_stats stats = sim_volume_stats(&world->v);
	bool commits = world->setup.sync_mode != MLS_SYNC_ATOMIC && !world->v.params.read_only;
	int status;

	tally_add_stats(&stats);
	SIM_REQUIRE(stats.state <= MLS_STATE_READ_ONLY || stats.last_error.message[0] != '\0',
		    "the volume is %s and does not say why", mls_state_name(stats.state));
	status = sim_volume_close(&world->v);
	SIM_REQUIRE(world->conduct != CONDUCT_HONEST ||
			    (status == 0 &&
			     (stats.state <= MLS_STATE_READ_ONLY ||
			      (stats.state == MLS_STATE_FULL && world->base_may_be_full))),
		    "close: %d, %s", status, world->v.executor.last_log);
	if (commits && world->owns_model) {
		model_commit(world->model, status);
	}
}

int
world_flush(struct world *world)
{
	uint32_t op = model_begin(world->model, &(struct mls_io){.type = MLS_IO_FLUSH}, 0);
	int status = sim_volume_flush(&world->v);

	SIM_REQUIRE(status == 0 || world->conduct != CONDUCT_HONEST, "flush: %d, %s", status,
		    world->v.executor.last_log);
	model_end(world->model, op, status);
	crash_point(world);
	return status;
}

void
world_expect(struct world *world, int status, const char *what)
{
	int got = sim_volume_wait(&world->v);

	SIM_REQUIRE(got == status, "%s should give %d, but gave %d: %s", what, status, got,
		    world->v.error.message);
}

void
world_check(struct world *world)
{
	mls_volume_check(world->v.volume, sim_volume_call(&world->v));
	world_expect(world, 0, "mls_volume_check");
	g_tally.checks++;
}

void
world_settle(struct world *world)
{
	struct sim_executor *executor = &world->v.executor;
	const uint64_t limit = executor->now + executor->patience_ns;
	const uint64_t flush_ns = executor->now + executor->patience_ns / 2;
	struct mls_stats stats;

	do {
		sim_run_for(executor, 50 * SIM_MS);
		stats = sim_volume_stats(&world->v);
		SIM_REQUIRE(executor->now < limit, "a %s hangs: %s",
			    stats.scrub_running ? "scrub" : "rekey", stats.last_error.message);
		/* In atomic mode, re-encryption rightly waits for a host's flush. */
		if (executor->now >= flush_ns && stats.rekey_running && world->model->atomic &&
		    world->v.volume->state.blocks->commit.unflushed) {
			world_flush(world);
		}
	} while (stats.scrub_running || (stats.rekey_running && stats.state == MLS_STATE_ONLINE));
}

void
world_scrub(struct world *world)
{
	uint64_t completed = sim_volume_stats(&world->v).scrub_completed;

	mls_volume_scrub_start(world->v.volume, 0);
	world_settle(world);
	SIM_REQUIRE(sim_volume_stats(&world->v).scrub_completed > completed,
		    "a scrub did not reach the end: %s", world->v.executor.last_log);
}

/* Then a rekey is refused, until re-encryption has caught up. */
static bool
has_too_many_keys(const struct world *world)
{
	const uint32_t limit = world->setup.tuning.data_keys;

	return limit != 0 && sim_volume_stats(&world->v).keys_data_keys >= limit + limit / 4;
}

void
world_await_fewer_keys(struct world *world)
{
	struct sim_executor *executor = &world->v.executor;
	const uint64_t limit = executor->now + executor->patience_ns;

	while (has_too_many_keys(world)) {
		SIM_REQUIRE(executor->now < limit, "the data keys stay too many for a rekey");
		sim_run_for(executor, 50 * SIM_MS);
	}
}

void
world_stir(struct world *world)
{
	uint32_t rate_mib = sim_below(&world->rng, 4);
	int status;

	if (sim_mix(world->rng.state) % 2) {
		mls_volume_defrag_start(world->v.volume, rate_mib);
	}
	if (sim_one_in(&world->rng, 2) || has_too_many_keys(world)) {
		mls_volume_scrub_start(world->v.volume, rate_mib);
		return;
	}
	mls_volume_rekey_to(world->v.volume, &world->v.key, 1, rate_mib, world_any_cipher(world),
			    sim_volume_call(&world->v));
	status = sim_volume_wait(&world->v);
	SIM_REQUIRE(status == 0 || (status == -EBUSY && world->model->atomic) ||
			    world->conduct != CONDUCT_HONEST,
		    "rekey: %d, %s", status, world->v.error.message);
}

struct snapshot
world_snapshot(struct world *world, enum sim_loss loss)
{
	return (struct snapshot){sim_device_crash_image(&world->v.device, loss, &world->rng),
				 world->v.device.blocks, world->anchor};
}

void
world_restore(struct world *world, const struct snapshot *snapshot)
{
	sim_device_load(&world->v.device, &snapshot->image);
	world->v.device.blocks = snapshot->blocks;
	memcpy(world->anchor.record, snapshot->anchor.record, MLS_ANCHOR_RECORD_SIZE);
	world->anchor.late = snapshot->anchor.late;
}

void
snapshot_free(struct snapshot *snapshot)
{
	sim_image_free(&snapshot->image);
}

uint64_t
world_blocks(const struct world *world)
{
	return world->model->unit_count * world->model->unit_size / MLS_BLOCK_SIZE;
}
