/* SPDX-License-Identifier: BSD-3-Clause */

#include "latency.h"

#include "spdk/util.h"

/* Guards every volume's list and `closed`. It is never held for more than a few sums. */
static pthread_mutex_t g_lock = PTHREAD_MUTEX_INITIALIZER;

static void
add_all(struct vbdev_mls_latency *total, const struct vbdev_mls_latency *part)
{
	for (size_t type = 0; type < SPDK_COUNTOF(total->of); type++) {
		for (size_t i = 0; i < VBDEV_MLS_LATENCY_BUCKETS; i++) {
			vbdev_mls_latency_add(&total->of[type].buckets[i],
					      part->of[type].buckets[i]);
		}
		vbdev_mls_latency_add(&total->of[type].sum_ns, part->of[type].sum_ns);
	}
}

void
vbdev_mls_latency_join(struct vbdev_mls_latencies *all, struct vbdev_mls_latency *latency)
{
	pthread_mutex_lock(&g_lock);
	LIST_INSERT_HEAD(&all->open, latency, link);
	pthread_mutex_unlock(&g_lock);
}

void
vbdev_mls_latency_leave(struct vbdev_mls_latencies *all, struct vbdev_mls_latency *latency)
{
	pthread_mutex_lock(&g_lock);
	add_all(&all->closed, latency);
	LIST_REMOVE(latency, link);
	pthread_mutex_unlock(&g_lock);
}

void
vbdev_mls_latency_describe(struct vbdev_mls_latencies *all, struct spdk_json_write_ctx *w)
{
	static const char *const names[] = {
		[MLS_IO_READ] = "read",
		[MLS_IO_WRITE] = "write",
		[MLS_IO_UNMAP] = "unmap",
		[MLS_IO_FLUSH] = "flush",
	};
	struct vbdev_mls_latency total = {0}, *part;

	pthread_mutex_lock(&g_lock);
	add_all(&total, &all->closed);
	LIST_FOREACH(part, &all->open, link) {
		add_all(&total, part);
	}
	pthread_mutex_unlock(&g_lock);

	spdk_json_write_named_object_begin(w, "latency");
	spdk_json_write_named_array_begin(w, "bounds_us");
	for (size_t i = 0; i + 1 < VBDEV_MLS_LATENCY_BUCKETS; i++) {
		spdk_json_write_uint32(w, VBDEV_MLS_LATENCY_FIRST_US << i);
	}
	spdk_json_write_array_end(w);
	for (size_t type = 0; type < SPDK_COUNTOF(names); type++) {
		spdk_json_write_named_object_begin(w, names[type]);
		spdk_json_write_named_uint64(w, "sum_us", total.of[type].sum_ns / 1000);
		spdk_json_write_named_array_begin(w, "counts");
		for (size_t i = 0; i < VBDEV_MLS_LATENCY_BUCKETS; i++) {
			spdk_json_write_uint64(w, total.of[type].buckets[i]);
		}
		spdk_json_write_array_end(w);
		spdk_json_write_object_end(w);
	}
	spdk_json_write_object_end(w);
}
