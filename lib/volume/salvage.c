/* SPDX-License-Identifier: BSD-3-Clause */

#include "mls/salvage.h"

#include "volume/volume.h"

static int
run_salvage(struct mls_admin *admin, const struct mls_call_args *args, struct mls_error *error)
{
	int rc;

	if (!admin->state->params->salvage) {
		return mls_error_set(error, -EINVAL, "the volume was not opened with salvage");
	}
	rc = mls_blocks_salvage(admin->state->blocks, (struct mls_salvage *)args->data);
	return rc != 0 ? mls_error_set(error, rc, "the salvage stopped: %s", strerror(-rc)) : 0;
}

void
mls_volume_salvage(struct mls_volume *volume, struct mls_salvage *salvage, struct mls_call *call)
{
	mls_admin_call(&volume->admin, call, run_salvage, (struct mls_call_args){.data = salvage});
}
