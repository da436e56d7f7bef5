/* SPDX-License-Identifier: BSD-3-Clause */

#include "cache_budget.h"

#include "rpc.h"

#define METHOD "bdev_mls_set_cache_budget"
#define NOT_GIVEN UINT32_MAX

static struct mls_cache_budget *g_budget;
static uint32_t g_mib;

struct mls_cache_budget *
vbdev_mls_cache_budget(void)
{
	return g_budget;
}

void
vbdev_mls_cache_budget_save(struct spdk_json_write_ctx *w)
{
	if (g_budget) {
		spdk_json_write_object_begin(w);
		spdk_json_write_named_string(w, "method", METHOD);
		spdk_json_write_named_object_begin(w, "params");
		spdk_json_write_named_uint32(w, "cache_mib", g_mib);
		spdk_json_write_object_end(w);
		spdk_json_write_object_end(w);
	}
}

void
vbdev_mls_cache_budget_free(void)
{
	mls_cache_budget_destroy(g_budget);
	g_budget = NULL;
	g_mib = 0;
}

static int
set_budget(uint32_t mib, struct mls_error *error)
{
	struct mls_cache_budget *budget;
	const struct vbdev_mls *volume;

	if (mib == g_mib) {
		return 0;
	}
	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (volume->config.cache_mib == 0) {
			return mls_error_set(error, -EBUSY,
					     "the volume '%s' has no cache_mib of its own; delete "
					     "it, set the budget, and create it again",
					     volume->config.name);
		}
	}
	budget = mls_cache_budget_create(mib);
	if (!budget && mib > 0) {
		return mls_error_set(error, -ENOMEM, "no memory for the call");
	}
	vbdev_mls_cache_budget_free();
	g_budget = budget;
	g_mib = mib;
	return 0;
}

static void
rpc_set_cache_budget(struct spdk_jsonrpc_request *request, const struct spdk_json_val *json)
{
	struct values {
		uint32_t cache_mib;
	} values = {NOT_GIVEN};
	static const struct vbdev_mls_param table[] = {
		{VBDEV_MLS_PARAM(struct values, cache_mib, NUMBER), .max = MLS_MAX_CACHE_MIB},
		{0},
	};
	struct mls_error error;
	int rc;

	if (!vbdev_mls_rpc_decode(request, table, json, &values)) {
		return;
	}
	rc = values.cache_mib == NOT_GIVEN
		     ? mls_error_set(&error, SPDK_JSONRPC_ERROR_INVALID_PARAMS,
				     "cache_mib is required")
		     : set_budget(values.cache_mib, &error);
	if (rc == 0) {
		spdk_jsonrpc_send_bool_response(request, true);
	} else {
		vbdev_mls_rpc_fail(request, rc, &error);
	}
}
SPDK_RPC_REGISTER(METHOD, rpc_set_cache_budget, SPDK_RPC_RUNTIME)
