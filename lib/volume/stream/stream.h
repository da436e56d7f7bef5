/* SPDX-License-Identifier: BSD-3-Clause */

/* As the calls of mls/stream.h that take a volume. The others are in send.c and receive.c. */

#ifndef MLS_VOLUME_STREAM_H
#define MLS_VOLUME_STREAM_H

#include "mls/stream.h"
#include "volume/admin/admin.h"

int mls_admin_create_sender(struct mls_admin *admin, const struct mls_send_params *params,
			    struct mls_sender **sender, struct mls_error *error);
int mls_admin_create_receiver(struct mls_admin *admin, const struct mls_receive_params *params,
			      struct mls_receiver **receiver, struct mls_error *error);

#endif
