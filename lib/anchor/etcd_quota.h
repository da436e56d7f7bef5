/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeps an anchor from filling its etcd cluster.
 *
 * etcd keeps every old value of a key until someone compacts its history. A database that reaches
 * its quota makes the whole cluster refuse writes until an operator steps in. But compaction also
 * covers the whole cluster: it deletes history that other users may read or watch.
 *
 * So the anchor checks the database's size every so many updates. Past half of the quota it
 * compacts if it may, and warns if not. Past nine tenths it refuses updates until there is room
 * again.
 */

#ifndef MLS_ANCHOR_ETCD_QUOTA_H
#define MLS_ANCHOR_ETCD_QUOTA_H

#include "anchor/etcd_client.h"

enum mls_etcd_compaction {
	/* Only a cluster that holds nothing but anchors. */
	MLS_ETCD_COMPACT_IF_UNSHARED,
	MLS_ETCD_COMPACT_ALWAYS,
	MLS_ETCD_COMPACT_NEVER,
};

/* Starts zeroed. The owner sets the first group of fields. */
struct mls_etcd_quota {
	struct mls_etcd *client;
	enum mls_etcd_compaction compaction;
	size_t key_len;

	uint64_t updates_until_check;
	bool nearly_full;
	uint64_t next_warning_ms;
};

/* Call before each update. Returns 0, or -ENOSPC if the update must not be sent. */
int mls_etcd_quota_admit(struct mls_etcd_quota *quota, uint64_t deadline_ms,
			 struct mls_error *error);

/* Call after each update that succeeded. May set `warning`. */
void mls_etcd_quota_updated(struct mls_etcd_quota *quota, uint64_t deadline_ms,
			    struct mls_error *warning);

#endif
