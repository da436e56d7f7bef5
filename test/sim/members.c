/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/members.h"

#include "sim/view.h"
#include "sim/workload.h"

static const char *const g_names[MLS_MAX_MEMBERS] = {"first", "second", "third", "fourth"};

static void
submit(struct mls_device_queue *queue, struct mls_device_request *request)
{
	struct member *member = SIM_OWNER(queue, struct member, queue);

	SIM_REQUIRE(member->held, "member '%s' gets a request after its release",
		    member->base.name);
	if (member->scribbles && request->op == MLS_DEVICE_WRITE) {
		sim_fill(&member->rig->world->rng, request->buf, request->count * MLS_BLOCK_SIZE);
	}
	if (member->hung) {
		request->next = member->waiting;
		member->waiting = request;
	} else {
		member->device.queue.submit(&member->device.queue, request);
	}
}

void
member_wake(struct member *member)
{
	member->hung = false;
	while (member->waiting != NULL) {
		struct mls_device_request *request = member->waiting;

		member->waiting = request->next;
		member->device.queue.submit(&member->device.queue, request);
	}
}

void
member_mend(struct member *member)
{
	member->scribbles = false;
	sim_device_clear_faults(&member->device);
	member_wake(member);
}

static void
await_idle(struct member *member)
{
	while (member->device.in_flight > 0) {
		sim_step(member->device.executor, UINT64_MAX);
	}
}

void
member_load(struct member *member, const struct sim_image *image)
{
	await_idle(member);
	sim_device_load(&member->device, image);
}

void
member_power_cycle(struct member *member)
{
	await_idle(member);
	sim_device_power_cycle(&member->device, SIM_LOSE_ALL);
}

static void
released(struct mls_member *base)
{
	struct member *member = SIM_OWNER(base, struct member, base);

	SIM_REQUIRE(member->held && member->waiting == NULL,
		    "member '%s' is released twice, or with a request", base->name);
	member->held = false;
}

struct rig *
rig_create(struct world *world, unsigned count)
{
	struct rig *rig = sim_alloc(sizeof(*rig));
	const struct sim_device *model = &world->v.device;

	rig->world = world;
	rig->count = count;
	for (unsigned i = 0; i < count; i++) {
		struct member *member = &rig->members[i];

		sim_device_init(&member->device, &world->v.executor, model->blocks, NULL);
		member->device.base.can_flush = model->base.can_flush || i % 2 != 0;
		member->device.base.can_unmap = model->base.can_unmap || i % 2 != 0;
		member->device.latency_ns = model->latency_ns;
		member->device.on_submit = model->on_submit;
		member->device.on_end = model->on_end;
		member->device.hook_arg = world;
		member->queue.submit = submit;
		member->base = (struct mls_member){g_names[i], true, &member->device.base,
						   &member->queue, released};
		member->rig = rig;
	}
	return rig;
}

static void
await_releases(struct rig *rig)
{
	for (unsigned i = 0; i < rig->count; i++) {
		member_wake(&rig->members[i]);
		await_idle(&rig->members[i]);
		SIM_REQUIRE(!rig->members[i].held, "member '%s' is never released", g_names[i]);
	}
}

void
rig_give(struct rig *rig, unsigned mask, bool allow_degraded)
{
	await_releases(rig);
	rig->params.count = 0;
	rig->params.allow_degraded = allow_degraded;
	for (unsigned i = 0; i < rig->count; i++) {
		if (mask >> i & 1) {
			rig->members[i].held = true;
			rig->params.members[rig->params.count++] = &rig->members[i].base;
		}
	}
	rig->world->v.params.mirror = &rig->params;
}

struct rig *
rig_start(const struct setup *setup, unsigned count, struct sim_rng *rng)
{
	struct rig *rig = rig_create(world_create(setup, rng), count);

	rig_give(rig, ~0u, false);
	world_format(rig->world);
	return rig;
}

void
rig_destroy(struct rig *rig)
{
	rig->world->at_crash_point = NULL;
	if (rig->world->v.volume != NULL) {
		world_close(rig->world);
	}
	await_releases(rig);
	for (unsigned i = 0; i < rig->count; i++) {
		g_tally.device_faults += rig->members[i].device.faults_struck;
		sim_device_fini(&rig->members[i].device);
	}
	world_destroy(rig->world);
	free(rig);
}

void
rig_open(struct rig *rig, bool allow_degraded)
{
	rig_give(rig, ~0u, allow_degraded);
	world_open(rig->world);
}

void
rig_reopen(struct rig *rig)
{
	world_close(rig->world);
	rig_open(rig, false);
}

static uint64_t
changes(const struct rig *rig)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < rig->count; i++) {
		sum += rig->members[i].device.requests[MLS_DEVICE_WRITE] +
		       rig->members[i].device.requests[MLS_DEVICE_UNMAP];
	}
	return sum;
}

void
rig_expect_refusal(struct rig *rig, unsigned mask, bool allow_degraded, int status,
		   const char *word)
{
	const uint64_t before = changes(rig);

	rig_give(rig, mask, allow_degraded);
	world_expect_refusal(rig->world, status, word);
	SIM_REQUIRE(changes(rig) == before, "a refused open changed a member");
	await_releases(rig);
}

struct rig_snapshot
rig_snapshot(struct rig *rig, bool with_loss)
{
	struct sim_rng *rng = &rig->world->rng;
	struct rig_snapshot snapshot = {.rest = world_snapshot(rig->world, SIM_LOSE_NONE)};

	for (unsigned i = 0; i < rig->count; i++) {
		snapshot.images[i] = sim_device_crash_image(
			&rig->members[i].device,
			with_loss ? sim_below(rng, SIM_LOSSES) : SIM_LOSE_NONE, rng);
	}
	return snapshot;
}

void
rig_snapshot_free(struct rig_snapshot *snapshot)
{
	snapshot_free(&snapshot->rest);
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		sim_image_free(&snapshot->images[i]);
	}
}

static void
restore(struct rig *rig, const struct rig_snapshot *snapshot)
{
	for (unsigned i = 0; i < rig->count; i++) {
		member_load(&rig->members[i], &snapshot->images[i]);
	}
}

struct rig *
rig_spawn(struct rig *parent, const struct rig_snapshot *snapshot)
{
	struct rig *rig = rig_create(world_spawn(parent->world, &snapshot->rest), parent->count);

	rig->world->v.params.format_version = parent->world->v.params.format_version;
	for (unsigned i = 0; i < rig->count; i++) {
		rig->members[i].device.blocks = parent->members[i].device.blocks;
	}
	restore(rig, snapshot);
	return rig;
}

void
rig_crash(struct rig *rig)
{
	struct rig_snapshot snapshot = rig_snapshot(rig, true);

	sim_volume_close(&rig->world->v);
	await_releases(rig);
	world_restore(rig->world, &snapshot.rest);
	restore(rig, &snapshot);
	rig_snapshot_free(&snapshot);
}

int
rig_add(struct rig *rig, unsigned member, bool force)
{
	struct sim_volume *v = &rig->world->v;

	rig->members[member].held = true;
	mls_volume_add_mirror(v->volume, &rig->members[member].base, force, sim_volume_call(v));
	return sim_volume_wait(v);
}

int
rig_remove(struct rig *rig, unsigned member, bool force)
{
	struct sim_volume *v = &rig->world->v;

	mls_volume_remove_mirror(v->volume, g_names[member], force, sim_volume_call(v));
	return sim_volume_wait(v);
}

struct mls_member_stats
rig_stats(const struct rig *rig, unsigned member)
{
	struct mls_mirror_stats stats;

	mls_volume_get_mirror_stats(rig->world->v.volume, &stats);
	for (unsigned i = 0; i < stats.count; i++) {
		if (strcmp(stats.members[i].name, g_names[member]) == 0) {
			return stats.members[i];
		}
	}
	return (struct mls_member_stats){.state = MLS_MEMBER_MISSING};
}

/* A member that keeps failing is tried less and less often, so this may take hours. */
void
rig_settle(struct rig *rig)
{
	struct sim_executor *executor = &rig->world->v.executor;
	const uint64_t began = executor->now;

	for (unsigned i = 0; i < rig->count; i++) {
		struct mls_member_stats stats = rig_stats(rig, i);

		if (stats.state == MLS_MEMBER_CURRENT || stats.state >= MLS_MEMBER_REFUSED) {
			continue;
		}
		SIM_REQUIRE(executor->now - began < 8000 * SIM_SECOND, "member '%s' stays %s: %s",
			    stats.name, mls_member_state_name(stats.state), stats.reason.message);
		sim_run_for(executor, 10 * SIM_MS + (executor->now - began) / 4);
		/* In atomic mode a member joins with a host's flush. */
		if (rig->world->model->atomic && rig->world->owns_model) {
			world_flush(rig->world);
		}
		i = -1u;
	}
}

void
rig_require_current(struct rig *rig)
{
	rig_settle(rig);
	for (unsigned i = 0; i < rig->count; i++) {
		struct mls_member_stats stats = rig_stats(rig, i);

		SIM_REQUIRE(stats.state == MLS_MEMBER_CURRENT, "member %u is %s: %s", i,
			    mls_member_state_name(stats.state), stats.reason.message);
	}
}

void
rig_require_whole(struct rig *rig, unsigned member)
{
	struct rig_snapshot snapshot = rig_snapshot(rig, true);
	struct rig *copy = rig_spawn(rig, &snapshot);
	struct mls_stats stats;
	struct view view;

	copy->world->v.params.read_only = true;
	rig_give(copy, 1u << member, true);
	world_open(copy->world);
	view = view_all(copy->world);
	view_require_flushed(copy->world, &view);
	world_check(copy->world);
	world_scrub(copy->world);
	stats = sim_volume_stats(&copy->world->v);
	SIM_REQUIRE(stats.scrub_bad_metadata_blocks == 0 && stats.failed_metadata_checks == 0,
		    "member %u alone has %" PRIu64 " bad blocks of metadata: %s", member,
		    stats.scrub_bad_metadata_blocks, stats.last_error.message);
	view_free(&view);
	rig_destroy(copy);
	rig_snapshot_free(&snapshot);
}

/* The write makes the flush a real one, which covers the repairs. */
void
rig_require_all_whole(struct rig *rig)
{
	workload_request(rig->world, MLS_IO_WRITE, 0, 1);
	world_flush(rig->world);
	for (unsigned i = 0; i < rig->count; i++) {
		rig_require_whole(rig, i);
	}
}
