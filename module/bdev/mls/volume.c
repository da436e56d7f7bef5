/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume.h"

#include "keys.h"

struct vbdev_mls_list g_vbdev_mls_volumes = TAILQ_HEAD_INITIALIZER(g_vbdev_mls_volumes);

struct vbdev_mls *
vbdev_mls_find(const char *name, struct mls_error *error)
{
	struct vbdev_mls *volume;

	TAILQ_FOREACH(volume, &g_vbdev_mls_volumes, link) {
		if (strcmp(volume->config.name, name) == 0) {
			return volume;
		}
	}
	mls_error_set(error, -ENODEV, "no volume has the name '%s': bdev_mls_get_stats lists them",
		      name);
	return NULL;
}

static void
destroy_anchor(struct mls_anchor *anchor)
{
	if (anchor) {
		anchor->destroy(anchor);
	}
}

void
vbdev_mls_put(struct vbdev_mls *volume)
{
	if (--volume->references > 0) {
		return;
	}
	vbdev_mls_key_free(&volume->key);
	destroy_anchor(volume->anchor);
	destroy_anchor(volume->previous_anchor);
	vbdev_mls_config_free(&volume->config);
	free(volume);
}
