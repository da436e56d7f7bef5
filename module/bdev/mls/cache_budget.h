/* SPDX-License-Identifier: BSD-3-Clause */

/* The target's shared cache budget. All on the app thread. */

#ifndef VBDEV_MLS_CACHE_BUDGET_H
#define VBDEV_MLS_CACHE_BUDGET_H

#include "spdk/json.h"

#include "mls/cache.h"
#include "mls/types.h"

#define VBDEV_MLS_CACHE_BUDGET_METHOD "bdev_mls_set_cache_budget"

/* 0 removes it. -EBUSY while a volume has no cache_mib of its own. */
int vbdev_mls_cache_budget_set(uint32_t mib, struct mls_error *error);

/* NULL if there is none. It does not change while a volume with no cache_mib is on the list. */
struct mls_cache_budget *vbdev_mls_cache_budget(void);

/* Writes the call that sets it, if there is one. */
void vbdev_mls_cache_budget_save(struct spdk_json_write_ctx *w);

/* Once every volume is closed. */
void vbdev_mls_cache_budget_free(void);

#endif
