/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking up a larger base. */

#ifndef MLS_VOLUME_GROW_H
#define MLS_VOLUME_GROW_H

#include "volume/admin/admin.h"

mls_call_fn mls_admin_grow;

#endif
