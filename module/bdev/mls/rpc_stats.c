/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_mls_get_stats asks the writers of all open volumes at once, and waits for every answer. */

#include "mls/admin.h"

#include "describe.h"
#include "mirror/report.h"
#include "rpc.h"
#include "snapshot/report.h"

struct sample {
	struct stats_call *call;
	/* Referenced: the volume may go before the others have answered. */
	struct vbdev_mls *volume;
	enum vbdev_mls_phase phase;
	struct mls_error refusal;
	/* Only for a volume that was open. */
	struct mls_info info;
	struct mls_stats stats;
	struct mls_redundancy redundancy;
	struct mls_mirror_stats mirror;
	struct vbdev_mls_snapshots snapshots;
	size_t damage_count;
	struct mls_range damage[MLS_DAMAGE_RANGES];
};

struct stats_call {
	struct spdk_jsonrpc_request *request;
	size_t pending;
	size_t count;
	struct sample samples[];
};

static void
write_sample(const struct sample *sample, struct spdk_json_write_ctx *w)
{
	static const char *const phases[] = {
		[VBDEV_MLS_WAITING] = "waiting",
		[VBDEV_MLS_OPENING] = "opening",
		[VBDEV_MLS_CLOSING] = "closing",
		[VBDEV_MLS_REFUSED] = "refused",
	};
	const struct mls_stats *stats = &sample->stats;

	spdk_json_write_object_begin(w);
	vbdev_mls_describe_config(&sample->volume->config, w);
	if (sample->phase == VBDEV_MLS_OPEN) {
		vbdev_mls_describe_state(mls_state_name(stats->state), &stats->last_error, w);
		vbdev_mls_describe_info(&sample->info, w);
		vbdev_mls_describe_stats(stats, w);
		vbdev_mls_describe_redundancy(&sample->redundancy, w);
		vbdev_mls_describe_mirror(&sample->mirror, w);
		vbdev_mls_describe_snapshots(&sample->snapshots, w);
		vbdev_mls_describe_send(&sample->volume->sending, w);
		vbdev_mls_latency_describe(&sample->volume->latencies, w);
		vbdev_mls_describe_damage(sample->damage, sample->damage_count, w);
	} else {
		vbdev_mls_describe_state(phases[sample->phase], &sample->refusal, w);
	}
	spdk_json_write_object_end(w);
}

static void
reply_if_complete(void *arg)
{
	struct stats_call *call = arg;
	struct spdk_json_write_ctx *w;

	if (--call->pending > 0) {
		return;
	}
	w = spdk_jsonrpc_begin_result(call->request);
	spdk_json_write_array_begin(w);
	for (size_t i = 0; i < call->count; i++) {
		write_sample(&call->samples[i], w);
		vbdev_mls_put(call->samples[i].volume);
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(call->request, w);
	free(call);
}

/* On the writer. */
static void
take_sample(void *arg)
{
	struct sample *sample = arg;
	const struct mls_volume *engine = sample->volume->engine;

	mls_volume_get_info(engine, &sample->info);
	mls_volume_get_stats(engine, &sample->stats);
	mls_volume_get_redundancy(engine, &sample->redundancy);
	mls_volume_get_mirror_stats(engine, &sample->mirror);
	vbdev_mls_snapshots_sample(engine, &sample->snapshots);
	sample->damage_count = mls_volume_get_damage(engine, sample->damage, MLS_DAMAGE_RANGES);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), reply_if_complete, sample->call);
}

static void
request_sample(struct stats_call *call, struct vbdev_mls *volume)
{
	struct sample *sample = &call->samples[call->count++];

	sample->call = call;
	sample->volume = volume;
	sample->phase = volume->phase;
	volume->references++;
	if (volume->phase == VBDEV_MLS_REFUSED) {
		sample->refusal = volume->error;
	} else if (volume->phase == VBDEV_MLS_OPEN) {
		call->pending++;
		spdk_thread_send_msg(volume->writer.worker->thread, take_sample, sample);
	}
}

/* Of one volume, or of all if `only` is NULL. */
static void
collect_stats(struct spdk_jsonrpc_request *request, const struct vbdev_mls *only)
{
	struct vbdev_mls *volume;
	struct stats_call *call;
	size_t count = 0;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		count += !only || volume == only;
	}
	call = calloc(1, sizeof(*call) + count * sizeof(struct sample));
	if (!call) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "no memory for the stats");
		return;
	}
	call->request = request;
	call->pending = 1;
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (!only || volume == only) {
			request_sample(call, volume);
		}
	}
	reply_if_complete(call);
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
		vbdev_mls_rpc_fail(request, -ENODEV, &error);
	} else {
		collect_stats(request, volume);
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
