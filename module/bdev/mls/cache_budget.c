/* SPDX-License-Identifier: BSD-3-Clause */

#include "cache_budget.h"

#include "volume.h"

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
		spdk_json_write_named_string(w, "method", VBDEV_MLS_CACHE_BUDGET_METHOD);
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

int
vbdev_mls_cache_budget_set(uint32_t mib, struct mls_error *error)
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
