/* SPDX-License-Identifier: BSD-3-Clause */

#include "stack.h"

struct visitor {
	int (*visit)(void *arg, struct spdk_bdev *lower);
	void *arg;
};

bool
vbdev_mls_bdev_is(const struct spdk_bdev *bdev, const char *module)
{
	return strcmp(spdk_bdev_get_module_name(bdev), module) == 0;
}

static void
write_info(void *bdev, struct spdk_json_write_ctx *w)
{
	spdk_bdev_dump_info_json(bdev, w);
}

int
vbdev_mls_bdev_each_field(struct spdk_bdev *bdev, const char *field, vbdev_mls_json_visit_fn visit,
			  void *arg)
{
	return vbdev_mls_json_each(write_info, bdev, field, visit, arg);
}

static int
visit_by_name(void *arg, const char *name)
{
	const struct visitor *visitor = arg;
	struct spdk_bdev *lower = spdk_bdev_get_by_name(name);

	return lower ? visitor->visit(visitor->arg, lower) : 0;
}

int
vbdev_mls_bdev_each_lower(struct spdk_bdev *bdev, int (*visit)(void *arg, struct spdk_bdev *lower),
			  void *arg)
{
	struct visitor visitor = {visit, arg};
	int rc;

	if (vbdev_mls_bdev_is(bdev, "raid")) {
		return vbdev_mls_bdev_each_field(bdev, "name", visit_by_name, &visitor);
	}
	/* SPDK's other virtual bdevs use one spelling or the other. */
	rc = vbdev_mls_bdev_each_field(bdev, "base_bdev", visit_by_name, &visitor);
	return rc != 0 ? rc
		       : vbdev_mls_bdev_each_field(bdev, "base_bdev_name", visit_by_name, &visitor);
}
