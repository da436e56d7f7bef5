/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One limit on the memory for the caches of several volumes, which may have different writer
 * threads. Each volume keeps 1 MiB. Those that are in use share the rest evenly, as far as they
 * need it; an idle one keeps its cache until another needs the memory. Shares follow the load
 * within seconds, and a volume that has just opened may exceed the limit by its 1 MiB for that
 * long.
 */

#ifndef MLS_CACHE_H
#define MLS_CACHE_H

#include "mls/types.h"

#define MLS_MAX_CACHE_MIB (UINT32_C(1) << 20)

struct mls_cache_budget;

/* `mib` is from 1 to MLS_MAX_CACHE_MIB. NULL if it is not, or if memory is short. */
MLS_API struct mls_cache_budget *mls_cache_budget_create(uint32_t mib);

/* Every volume that was given it must be closed. Takes NULL too. */
MLS_API void mls_cache_budget_destroy(struct mls_cache_budget *budget);

#endif
