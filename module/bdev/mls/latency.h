/* SPDX-License-Identifier: BSD-3-Clause */

/* Histograms of the time that hosts' requests take. Each channel counts alone, with no lock. */

#ifndef VBDEV_MLS_LATENCY_H
#define VBDEV_MLS_LATENCY_H

#include <stdatomic.h>

#include "spdk/json.h"
#include "spdk/queue.h"

#include "mls/io.h"

/*
 * Bucket 0 counts up to 16 µs, each later one twice as far, and the last has no bound. The stats
 * give the bounds as `bounds_us`, and for each kind of request the `counts` and their `sum_us`.
 */
#define VBDEV_MLS_LATENCY_BUCKETS 21u
#define VBDEV_MLS_LATENCY_FIRST_US 16u

/* One channel's. Only its thread writes the counters. */
struct vbdev_mls_latency {
	struct vbdev_mls_histogram {
		_Atomic uint64_t buckets[VBDEV_MLS_LATENCY_BUCKETS];
		_Atomic uint64_t sum_ns;
	} of[MLS_IO_FLUSH + 1];
	LIST_ENTRY(vbdev_mls_latency) link;
};

/* A volume's. Zeroes are a valid start. */
struct vbdev_mls_latencies {
	LIST_HEAD(, vbdev_mls_latency) open;
	struct vbdev_mls_latency closed;
};

/* These three from any thread. What a channel counted stays after it has left. */
void vbdev_mls_latency_join(struct vbdev_mls_latencies *all, struct vbdev_mls_latency *latency);
void vbdev_mls_latency_leave(struct vbdev_mls_latencies *all, struct vbdev_mls_latency *latency);
void vbdev_mls_latency_describe(struct vbdev_mls_latencies *all, struct spdk_json_write_ctx *w);

/* For a counter with one writer, which needs no locked instruction. */
static inline void
vbdev_mls_latency_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

static inline void
vbdev_mls_latency_count(struct vbdev_mls_latency *latency, enum mls_io_type type, uint64_t ns)
{
	uint64_t units = ns / (VBDEV_MLS_LATENCY_FIRST_US * 1000ul);
	unsigned bucket = units == 0 ? 0 : 64 - (unsigned)__builtin_clzll(units);

	bucket = bucket < VBDEV_MLS_LATENCY_BUCKETS ? bucket : VBDEV_MLS_LATENCY_BUCKETS - 1;
	vbdev_mls_latency_add(&latency->of[type].buckets[bucket], 1);
	vbdev_mls_latency_add(&latency->of[type].sum_ns, ns);
}

#endif
