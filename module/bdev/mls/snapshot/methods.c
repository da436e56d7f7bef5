/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods for snapshots. Most run on the volume's writer, and reply from the app thread. */

#include "keys.h"
#include "rpc.h"
#include "snapshot/reader.h"
#include "snapshot/report.h"

struct job;

struct method {
	struct vbdev_mls_param params[7];
	/* On the app thread. Sends the job to the writer, or ends it. */
	void (*begin)(struct job *job);
	/* On the writer. Ends, at once or later, with the call's `done`. */
	void (*run)(struct job *job, struct mls_volume *engine);
	/* Optional, on the app thread after a success: replies in place of `true`, or fails. */
	int (*reply)(struct job *job);
};

struct job {
	const struct method *method;
	struct spdk_jsonrpc_request *request;
	/* Referenced. */
	struct vbdev_mls *volume;

	/* Parameters. */
	char *name;
	char *snapshot;
	char *bdev_name;
	char *path;
	char *from;
	char *key_name;
	bool keep;
	bool stop;

	struct mls_snapshot_params taking;
	struct mls_send_params sending;
	struct vbdev_mls_keys keys;
	struct mls_call call;

	/* Results. */
	int status;
	struct vbdev_mls_snapshots snapshots;
	struct mls_snapshot_info found;
};

static void
end_job(void *arg, int status, const struct mls_error *error)
{
	struct job *job = arg;

	if (status == 0 && job->method->reply) {
		status = job->method->reply(job);
		error = &job->call.error;
	} else if (status == 0) {
		spdk_jsonrpc_send_bool_response(job->request, true);
	}
	if (status != 0) {
		vbdev_mls_rpc_fail(job->request, status, error);
	}
	if (job->volume) {
		vbdev_mls_put(job->volume);
	}
	vbdev_mls_keys_free(&job->keys);
	vbdev_mls_params_free(job->method->params, job);
	free(job);
}

static void
end_with(struct job *job, int status)
{
	end_job(job, status, &job->call.error);
}

static void
finish_job(void *arg)
{
	struct job *job = arg;

	end_with(job, job->status);
}

static void
on_call_done(void *arg, int status)
{
	struct job *job = arg;

	job->status = status;
	spdk_thread_send_msg(spdk_thread_get_app_thread(), finish_job, job);
}

static void
run_job(void *arg)
{
	struct job *job = arg;

	job->call = (struct mls_call){.done = on_call_done, .arg = job};
	job->method->run(job, job->volume->engine);
}

static void
go_to_writer(struct job *job)
{
	spdk_thread_send_msg(job->volume->writer.worker->thread, run_job, job);
}

static int
require_open(struct job *job)
{
	return job->volume->phase == VBDEV_MLS_OPEN
		       ? 0
		       : mls_error_set(
				 &job->call.error, -ENXIO,
				 "volume '%s' is not open: bdev_mls_get_stats gives its state",
				 job->name);
}

static void
start_job(const struct method *method, struct spdk_jsonrpc_request *request,
	  const struct spdk_json_val *json)
{
	struct job *job = calloc(1, sizeof(*job));
	int rc = -ENODEV;

	if (!job) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "no memory for the call");
		return;
	}
	job->method = method;
	job->request = request;
	if (!vbdev_mls_rpc_decode(request, method->params, json, job)) {
		free(job);
		return;
	}
	job->volume = vbdev_mls_find(job->name, &job->call.error);
	if (job->volume) {
		job->volume->references++;
		rc = require_open(job);
	}
	if (rc != 0) {
		end_with(job, rc);
	} else {
		method->begin(job);
	}
}

static void
find_snapshot(struct job *job, struct mls_volume *engine)
{
	on_call_done(job, mls_volume_find_snapshot(engine, job->snapshot, &job->found,
						   &job->call.error));
}

static void
on_taken(void *arg, int status)
{
	struct job *job = arg;

	if (status == 0) {
		find_snapshot(job, job->volume->engine);
	} else {
		on_call_done(job, status);
	}
}

static void
take_snapshot(struct job *job, struct mls_volume *engine)
{
	job->taking = (struct mls_snapshot_params){job->snapshot, time(NULL), .keep = job->keep};
	job->call.done = on_taken;
	mls_volume_snapshot(engine, &job->taking, &job->call);
}

static int
reply_snapshot(struct job *job)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(job->request);

	vbdev_mls_describe_snapshot(&job->found, w);
	spdk_jsonrpc_end_result(job->request, w);
	return 0;
}

static void
list_snapshots(struct job *job, struct mls_volume *engine)
{
	vbdev_mls_snapshots_sample(engine, &job->snapshots);
	on_call_done(job, 0);
}

static int
reply_list(struct job *job)
{
	struct spdk_json_write_ctx *w = spdk_jsonrpc_begin_result(job->request);

	spdk_json_write_array_begin(w);
	for (size_t i = 0; i < job->snapshots.count; i++) {
		vbdev_mls_describe_snapshot(&job->snapshots.list[i], w);
	}
	spdk_json_write_array_end(w);
	spdk_jsonrpc_end_result(job->request, w);
	return 0;
}

static void
keep_snapshot(struct job *job, struct mls_volume *engine)
{
	mls_volume_keep_snapshot(engine, job->snapshot, !job->stop, &job->call);
}

static void
refuse_if_read(struct job *job)
{
	const char *reader = vbdev_mls_reader_of(job->volume, job->snapshot);

	if (reader) {
		end_with(job,
			 mls_error_set(&job->call.error, -EBUSY,
				       "snapshot '%s' is open as the bdev '%s': close that with "
				       "bdev_mls_delete first",
				       job->snapshot, reader));
	} else {
		go_to_writer(job);
	}
}

static void
delete_snapshot(struct job *job, struct mls_volume *engine)
{
	mls_volume_delete_snapshot(engine, job->snapshot, &job->call);
}

static int
open_reader(struct job *job)
{
	struct spdk_json_write_ctx *w;
	int rc = require_open(job);

	rc = rc != 0 ? rc
		     : vbdev_mls_reader_open(job->volume, &job->found, job->bdev_name,
					     &job->call.error);
	if (rc == 0) {
		w = spdk_jsonrpc_begin_result(job->request);
		spdk_json_write_string(w, job->bdev_name);
		spdk_jsonrpc_end_result(job->request, w);
	}
	return rc;
}

static void
on_key_loaded(void *arg, int status)
{
	struct job *job = arg;

	if (status != 0) {
		end_with(job, vbdev_mls_rpc_load_error(status, &job->call.error));
	} else if (job->keys.named_status != 0) {
		end_job(job, job->keys.named_status, &job->keys.named_error);
	} else if (require_open(job) != 0) {
		end_with(job, -ENXIO);
	} else {
		job->sending =
			(struct mls_send_params){job->snapshot, job->from, .key = job->keys.named};
		vbdev_mls_send_start(job->volume, &job->sending, job->path, end_job, job);
	}
}

static void
begin_send(struct job *job)
{
	int rc;

	if (job->stop) {
		vbdev_mls_send_stop(job->volume);
		end_with(job, 0);
		return;
	}
	if (!job->snapshot || !job->path || job->path[0] != '/') {
		mls_error_set(&job->call.error, 0, "give a snapshot and an absolute path, or stop");
		end_with(job, SPDK_JSONRPC_ERROR_INVALID_PARAMS);
		return;
	}
	rc = vbdev_mls_keys_load(&job->keys,
				 job->key_name ? job->key_name : job->volume->config.key_name, NULL,
				 on_key_loaded, job);
	if (rc != 0) {
		on_key_loaded(job, rc);
	}
}

/* clang-format off */
#define OPTIONAL(field) {VBDEV_MLS_PARAM(struct job, field, TEXT), .max = VBDEV_MLS_NAME_MAX}
#define REQUIRED(field) \
	{VBDEV_MLS_PARAM(struct job, field, TEXT), .max = VBDEV_MLS_NAME_MAX, .required = true}
#define FLAG(field) {VBDEV_MLS_PARAM(struct job, field, FLAG)}

#define METHOD(action, ...) \
	static void \
	rpc_##action(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json) \
	{ \
		static const struct method method = {__VA_ARGS__}; \
		start_job(&method, request, json); \
	} \
	SPDK_RPC_REGISTER("bdev_mls_" #action, rpc_##action, SPDK_RPC_RUNTIME)

METHOD(snapshot, {REQUIRED(name), REQUIRED(snapshot), FLAG(keep)},
       go_to_writer, take_snapshot, reply_snapshot)
METHOD(list_snapshots, {REQUIRED(name)}, go_to_writer, list_snapshots, reply_list)
METHOD(keep_snapshot, {REQUIRED(name), REQUIRED(snapshot), FLAG(stop)},
       go_to_writer, keep_snapshot, NULL)
METHOD(delete_snapshot, {REQUIRED(name), REQUIRED(snapshot)}, refuse_if_read, delete_snapshot, NULL)
METHOD(open_snapshot, {REQUIRED(name), REQUIRED(snapshot), REQUIRED(bdev_name)},
       go_to_writer, find_snapshot, open_reader)
METHOD(send, {REQUIRED(name), OPTIONAL(snapshot), OPTIONAL(from), OPTIONAL(key_name), FLAG(stop),
	      {VBDEV_MLS_PARAM(struct job, path, TEXT), .max = PATH_MAX - 8}},
       begin_send, NULL, NULL)
/* clang-format on */
