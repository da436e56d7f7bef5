/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_mls_create, bdev_mls_wait and bdev_mls_delete, and what all methods share. */

#include "rpc.h"

#include "describe.h"
#include "keys.h"
#include "module.h"
#include "snapshot/reader.h"

void
vbdev_mls_rpc_fail(struct spdk_jsonrpc_request *request, int code, const struct mls_error *error)
{
	struct mls_error sanitized = *error;

	vbdev_mls_sanitize_utf8(sanitized.message);
	spdk_jsonrpc_send_error_response(request, code, sanitized.message);
}

bool
vbdev_mls_rpc_decode(struct spdk_jsonrpc_request *request, const struct vbdev_mls_param *table,
		     const struct spdk_json_val *json, void *values)
{
	struct mls_error error;

	if (vbdev_mls_params_decode(table, json, values, &error) == 0) {
		return true;
	}
	vbdev_mls_params_free(table, values);
	vbdev_mls_rpc_fail(request, SPDK_JSONRPC_ERROR_INVALID_PARAMS, &error);
	return false;
}

int
vbdev_mls_rpc_load_error(int status, struct mls_error *error)
{
	return mls_error_set(error, status, "%s",
			     status == -ESHUTDOWN ? "the target is shutting down"
						  : "no memory or threads to read the keys");
}

struct create_call {
	struct spdk_jsonrpc_request *request;
	struct vbdev_mls_config config;
	struct vbdev_mls_keys keys;
};

static void
on_created(void *request, const struct vbdev_mls *volume, int status)
{
	struct spdk_json_write_ctx *w;

	if (status != 0) {
		vbdev_mls_rpc_fail(request, status, &volume->error);
		return;
	}
	w = spdk_jsonrpc_begin_result(request);
	spdk_json_write_string(w, volume->config.name);
	spdk_jsonrpc_end_result(request, w);
}

static void
on_key_loaded(void *arg, int status)
{
	struct create_call *call = arg;
	struct vbdev_mls_waiter creator = {on_created, call->request};
	struct mls_error *error = &call->keys.named_error;
	int rc = status == 0 ? call->keys.named_status : vbdev_mls_rpc_load_error(status, error);

	if (rc == 0) {
		rc = vbdev_mls_create(&call->config, call->keys.named, creator, error);
		call->keys.named = NULL;
	} else {
		vbdev_mls_config_free(&call->config);
	}
	if (rc != 0) {
		vbdev_mls_rpc_fail(call->request, rc, error);
	}
	vbdev_mls_keys_free(&call->keys);
	free(call);
}

static void
rpc_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct create_call *call = calloc(1, sizeof(*call));
	struct mls_error error;
	int rc;

	if (!call) {
		spdk_jsonrpc_send_error_response(request, -ENOMEM, "no memory for the call");
		return;
	}
	if (vbdev_mls_config_decode(&call->config, json, &error) != 0) {
		vbdev_mls_rpc_fail(request, SPDK_JSONRPC_ERROR_INVALID_PARAMS, &error);
		free(call);
		return;
	}
	call->request = request;
	rc = vbdev_mls_keys_load(&call->keys, call->config.key_name, NULL, on_key_loaded, call);
	if (rc != 0) {
		on_key_loaded(call, rc);
	}
}
SPDK_RPC_REGISTER("bdev_mls_create", rpc_create, SPDK_RPC_RUNTIME)

static void
on_finished(void *request, const struct vbdev_mls *volume, int status)
{
	if (status == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		vbdev_mls_rpc_fail(request, status, &volume->error);
	}
}

static void
on_reader_closed(void *request, int status)
{
	if (status == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		spdk_jsonrpc_send_error_response(request, status,
						 "the bdev is already being deleted");
	}
}

/* Runs a method that takes only a volume's name. A delete also takes that of a snapshot's bdev. */
static void
act_on_volume(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json,
	      int (*act)(struct vbdev_mls *, struct vbdev_mls_waiter, struct mls_error *))
{
	struct values {
		char *name;
	} values = {0};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, name, TEXT), .max = VBDEV_MLS_NAME_MAX,
		 .required = true},
		{0},
	};
	struct vbdev_mls *volume;
	struct mls_error error;
	int rc;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	volume = vbdev_mls_find(values.name, &error);
	if (act == vbdev_mls_delete &&
	    vbdev_mls_reader_close(values.name, on_reader_closed, request)) {
		rc = 0;
	} else {
		rc = volume ? act(volume, (struct vbdev_mls_waiter){on_finished, request}, &error)
			    : -ENODEV;
	}
	if (rc != 0) {
		vbdev_mls_rpc_fail(request, rc, &error);
	}
	vbdev_mls_params_free(table, &values);
}

static void
rpc_wait(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	act_on_volume(request, json, vbdev_mls_wait);
}
SPDK_RPC_REGISTER("bdev_mls_wait", rpc_wait, SPDK_RPC_RUNTIME)

static void
rpc_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	act_on_volume(request, json, vbdev_mls_delete);
}
SPDK_RPC_REGISTER("bdev_mls_delete", rpc_delete, SPDK_RPC_RUNTIME)
