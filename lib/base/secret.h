/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory for secrets; mls/key.h has the allocator. */

#ifndef MLS_BASE_SECRET_H
#define MLS_BASE_SECRET_H

#include "mls/key.h"

/* Zeroes memory in a way that the compiler cannot drop. */
void mls_wipe(void *secret, size_t len);

/* As mls_secret_alloc, for a large table that is read at random: it asks for huge pages. */
void *mls_secret_alloc_table(size_t len);

/* Wipes whole pages of either kind of secret memory, and gives them back until their next use. */
void mls_secret_release(void *pages, size_t len);

#endif
