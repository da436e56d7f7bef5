/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_mls_get_stats asks the writers of all open volumes at once, and waits for every answer. */

#include "mls/admin.h"

#include "describe.h"
#include "rpc.h"

struct snapshot {
	struct survey *survey;
	/* Referenced: the volume may go before the others have told. */
	struct vbdev_mls *volume;
	enum vbdev_mls_phase phase;
	struct mls_error refusal;
	/* Only for a volume that was open. */
	struct mls_info info;
	struct mls_stats stats;
	size_t damage_count;
	struct mls_range damage[MLS_DAMAGE_RANGES];
};

struct survey {
	struct spdk_jsonrpc_request *request;
	size_t pending;
	size_t count;
	struct snapshot snapshots[];
};

static void
write_snapshot(const struct snapshot *snapshot, struct spdk_json_write_ctx *w)
{
	static const char *const phases[] = {
		[VBDEV_MLS_WAITING] = "waiting",
		[VBDEV_MLS_OPENING] = "opening",
		[VBDEV_MLS_CLOSING] = "closing",
		[VBDEV_MLS_REFUSED] = "refused",
	};
	const struct mls_stats *stats = &snapshot->stats;

	spdk_json_write_object_begin(w);
	vbdev_mls_describe_config(&snapshot->volume->config, w);
	if (snapshot->phase == VBDEV_MLS_OPEN) {
		vbdev_mls_describe_state(mls_state_name(stats->state), &stats->last_error, w);
		vbdev_mls_describe_info(&snapshot->info, w);
		vbdev_mls_describe_stats(stats, w);
		vbdev_mls_describe_damage(snapshot->damage, snapshot->damage_count, w);
	} else {
		vbdev_mls_describe_state(phases[snapshot->phase], &snapshot->refusal, w);
	}
	spdk_json_write_object_end(w);
}

static void
reply_if_complete(void *arg)
{
	struct survey *survey = arg;
	struct spdk_json_write_ctx *w;

	if (--survey->pending > 0) {
		return;
	}
	w = spdk_jsonrpc_begin_result(survey->request);
	spdk_json_write_array_begin(w);
	for (size_t i = 0; i < survey->count; i++) {
		write_snapshot(&survey->snapshots[i], w);
		vbdev_mls_put(survey->snapshots[i].volume);
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(survey->request, w);
	free(survey);
}

/* On the writer. */
static void
take_snapshot(void *arg)
{
	struct snapshot *snapshot = arg;
	const struct mls_volume *engine = snapshot->volume->engine;

	mls_volume_get_info(engine, &snapshot->info);
	mls_volume_get_stats(engine, &snapshot->stats);
	snapshot->damage_count = mls_volume_get_damage(engine, snapshot->damage, MLS_DAMAGE_RANGES);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), reply_if_complete, snapshot->survey);
}

static void
ask(struct survey *survey, struct vbdev_mls *volume)
{
	struct snapshot *snapshot = &survey->snapshots[survey->count++];

	snapshot->survey = survey;
	snapshot->volume = volume;
	snapshot->phase = volume->phase;
	volume->references++;
	if (volume->phase == VBDEV_MLS_REFUSED) {
		snapshot->refusal = volume->error;
	} else if (volume->phase == VBDEV_MLS_OPEN) {
		survey->pending++;
		spdk_thread_send_msg(volume->writer.worker->thread, take_snapshot, snapshot);
	}
}

/* Of one volume, or of all if `only` is NULL. */
static void
start_survey(struct spdk_jsonrpc_request *request, const struct vbdev_mls *only)
{
	struct vbdev_mls *volume;
	struct survey *survey;
	size_t count = 0;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		count += !only || volume == only;
	}
	survey = calloc(1, sizeof(*survey) + count * sizeof(struct snapshot));
	if (!survey) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "no memory for the stats");
		return;
	}
	survey->request = request;
	survey->pending = 1;
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (!only || volume == only) {
			ask(survey, volume);
		}
	}
	reply_if_complete(survey);
}

static void
rpc_get_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct values {
		char *name;
	} values = {0};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, name, TEXT), .max = VBDEV_MLS_NAME_MAX},
		{0},
	};
	struct vbdev_mls *volume;
	struct mls_error error;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	volume = values.name ? vbdev_mls_find(values.name, &error) : NULL;
	if (values.name && !volume) {
		vbdev_mls_rpc_refuse(request, -ENODEV, &error);
	} else {
		start_survey(request, volume);
	}
	vbdev_mls_params_free(table, &values);
}
SPDK_RPC_REGISTER("bdev_mls_get_stats", rpc_get_stats, SPDK_RPC_RUNTIME)

static void
rpc_describe_stats(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	static const struct vbdev_mls_param none[] = {{0}};
	struct spdk_json_write_ctx *w;

	if (vbdev_mls_rpc_decode(request, none, json, NULL)) {
		w = spdk_jsonrpc_begin_result(request);
		vbdev_mls_describe_figures(w);
		spdk_jsonrpc_end_result(request, w);
	}
}
SPDK_RPC_REGISTER("bdev_mls_describe_stats", rpc_describe_stats, SPDK_RPC_RUNTIME)
