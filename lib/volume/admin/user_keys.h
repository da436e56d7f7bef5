/* SPDX-License-Identifier: BSD-3-Clause */

/* Changes to the key slots: adding a key, removing one, and the start of a rekey. */

#ifndef MLS_VOLUME_USER_KEYS_H
#define MLS_VOLUME_USER_KEYS_H

#include "volume/admin/admin.h"

/* `data` is the key. */
mls_call_fn mls_admin_add_key;
/* `data` is the key, or else `name` is its slot's. */
mls_call_fn mls_admin_remove_key;
/* `data` is `count` keys, `rate_mib` limits the re-encryption, and `cipher` may be another. */
mls_call_fn mls_admin_rekey;

#endif
