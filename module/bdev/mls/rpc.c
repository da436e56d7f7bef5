/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_mls_create and bdev_mls_delete, and what all methods share. */

#include "rpc.h"

#include "describe.h"
#include "module.h"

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
rpc_create(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct vbdev_mls_config config;
	struct mls_error error;
	int rc;

	if (vbdev_mls_config_decode(&config, json, &error) != 0) {
		vbdev_mls_rpc_fail(request, SPDK_JSONRPC_ERROR_INVALID_PARAMS, &error);
		return;
	}
	rc = vbdev_mls_create(&config, (struct vbdev_mls_waiter){on_created, request}, &error);
	if (rc != 0) {
		vbdev_mls_rpc_fail(request, rc, &error);
	}
}
SPDK_RPC_REGISTER("bdev_mls_create", rpc_create, SPDK_RPC_RUNTIME)

static void
on_deleted(void *request, const struct vbdev_mls *volume, int status)
{
	spdk_jsonrpc_send_bool_response(request, true);
}

static void
rpc_delete(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct values {
		char *name;
	} values = {0};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, name, TEXT), .max = VBDEV_MLS_NAME_MAX,
		 .required = true},
		{0},
	};
	struct vbdev_mls_waiter deleter = {on_deleted, request};
	struct vbdev_mls *volume;
	struct mls_error error;
	int rc;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	volume = vbdev_mls_find(values.name, &error);
	rc = volume ? vbdev_mls_delete(volume, deleter, &error) : -ENODEV;
	if (rc != 0) {
		vbdev_mls_rpc_fail(request, rc, &error);
	}
	vbdev_mls_params_free(table, &values);
}
SPDK_RPC_REGISTER("bdev_mls_delete", rpc_delete, SPDK_RPC_RUNTIME)
