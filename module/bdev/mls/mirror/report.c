/* SPDX-License-Identifier: BSD-3-Clause */

#include "mirror/report.h"

#include "describe.h"

#define WRITE_NUMBER(w, from, field) spdk_json_write_named_uint64(w, #field, (from)->field)

static void
describe_member(struct mls_member_stats member, struct spdk_json_write_ctx *w)
{
	/* The name of a missing member may be a path that mlsctl recorded. */
	vbdev_mls_sanitize_utf8(member.name);
	vbdev_mls_sanitize_utf8(member.reason.message);
	spdk_json_write_object_begin(w);
	spdk_json_write_named_string(w, "name", member.name);
	spdk_json_write_named_string(w, "state", mls_member_state_name(member.state));
	spdk_json_write_named_string(w, "reason", member.reason.message);
	WRITE_NUMBER(w, &member, reads);
	WRITE_NUMBER(w, &member, read_latency_ns);
	WRITE_NUMBER(w, &member, errors);
	WRITE_NUMBER(w, &member, bad_blocks);
	WRITE_NUMBER(w, &member, repaired_blocks);
	WRITE_NUMBER(w, &member, copied_blocks);
	WRITE_NUMBER(w, &member, drops);
	WRITE_NUMBER(w, &member, resyncs);
	spdk_json_write_object_end(w);
}

void
vbdev_mls_describe_mirror(const struct mls_mirror_stats *stats, struct spdk_json_write_ctx *w)
{
	spdk_json_write_named_object_begin(w, "mirror");
	spdk_json_write_named_bool(w, "degraded", stats->degraded);
	WRITE_NUMBER(w, stats, resync_position_bytes);
	WRITE_NUMBER(w, stats, resync_checked_bytes);
	WRITE_NUMBER(w, stats, unreadable_blocks);
	spdk_json_write_named_array_begin(w, "members");
	for (uint32_t i = 0; i < stats->count; i++) {
		describe_member(stats->members[i], w);
	}
	spdk_json_write_array_end(w);
	spdk_json_write_object_end(w);
}
