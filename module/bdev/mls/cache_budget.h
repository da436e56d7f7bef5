/* SPDX-License-Identifier: BSD-3-Clause */

/* The target's shared cache budget, and bdev_mls_set_cache_budget. All on the app thread. */

#ifndef VBDEV_MLS_CACHE_BUDGET_H
#define VBDEV_MLS_CACHE_BUDGET_H

#include "spdk/json.h"

#include "mls/cache.h"

/* NULL if there is none. It does not change while a volume with no cache_mib is on the list. */
struct mls_cache_budget *vbdev_mls_cache_budget(void);

/* Writes the call that sets it, if there is one. */
void vbdev_mls_cache_budget_save(struct spdk_json_write_ctx *w);

/* Once every volume is closed. */
void vbdev_mls_cache_budget_free(void);

#endif
