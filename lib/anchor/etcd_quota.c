/* SPDX-License-Identifier: BSD-3-Clause */

#include "anchor/etcd_quota.h"

#include "anchor/backend.h"
#include "base/util.h"

#include <openssl/evp.h>

#define COMPACT_PERCENT 50u
#define STOP_PERCENT 90u
/* What one update adds to the database besides its key, with etcd's overhead, rounded up. */
#define UPDATE_BYTES 512u
/* Between two checks an anchor uses at most this fraction of the free space. */
#define CHECKS_PER_FREE_SPACE 32u
#define MAX_UPDATES_PER_CHECK 4096u
/* A check delays a flush, so it gets no more time than this. */
#define CHECK_MS 1000u
#define WARNING_INTERVAL_MS 60000u
#define KEYS_PER_REQUEST 16
/* In base64, the byte 0. As a range's start and end, it means every key. */
#define ALL_KEYS "AA=="

struct usage {
	uint64_t used;
	uint64_t quota;
};

static bool
find_metric(const char *metrics, const char *line_start, double *value)
{
	const char *line = metrics ? strstr(metrics, line_start) : NULL;
	/* Unlike strtod, this does not depend on the locale. */
	json_t *number = line ? json_loads(line + strlen(line_start),
					   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)
			      : NULL;
	bool found = json_is_number(number);

	*value = json_number_value(number);
	json_decref(number);
	return found && *value < (double)MLS_MAX_BASE_BYTES;
}

/* The Status call would need the root role, and gives the quota only from etcd 3.6 on. */
static bool
read_usage(struct mls_etcd *client, uint64_t deadline_ms, struct usage *usage)
{
	char *metrics = mls_etcd_get_metrics(client, deadline_ms);
	double used, quota;
	bool known = find_metric(metrics, "\netcd_mvcc_db_total_size_in_use_in_bytes ", &used) &&
		     find_metric(metrics, "\netcd_server_quota_backend_bytes ", &quota) &&
		     used >= 0;

	free(metrics);
	if (known) {
		/* A negative quota turns etcd's check off. */
		*usage = (struct usage){(uint64_t)used, quota >= 1 ? (uint64_t)quota : UINT64_MAX};
	}
	return known;
}

static int
call(struct mls_etcd *client, const char *method, json_t *request, uint64_t deadline_ms,
     json_t **reply, struct mls_error *error)
{
	uint64_t now = mls_anchor_now_ms();

	if (now >= deadline_ms) {
		json_decref(request);
		*reply = NULL;
		return mls_error_set(error, -ETIMEDOUT, "it did not answer in time");
	}
	return mls_etcd_call(client, method, request, deadline_ms - now, reply, error);
}

static bool
is_anchor_value(const char *value)
{
	char label[sizeof(MLS_ANCHOR_LABEL) * 2];
	/* Whole groups of three bytes encode the same whatever follows them. */
	int len = EVP_EncodeBlock((uint8_t *)label, (const uint8_t *)MLS_ANCHOR_LABEL,
				  (sizeof(MLS_ANCHOR_LABEL) - 1) / 3 * 3);

	return value && strncmp(value, label, (size_t)len) == 0;
}

/* False too if some key may not be read, or the time runs out. */
static bool
holds_only_anchors(struct mls_etcd *client, uint64_t deadline_ms)
{
	json_t *start = json_string(ALL_KEYS);
	bool only = true, more = true;

	while (only && more) {
		json_t *reply, *pair;
		size_t i;

		/* Each page begins with the last key of the page before. */
		only = call(client, "kv/range",
			    json_pack("{sO ss si}", "key", start, "range_end", ALL_KEYS, "limit",
				      KEYS_PER_REQUEST),
			    deadline_ms, &reply, NULL) == 0;
		json_array_foreach(json_object_get(reply, "kvs"), i, pair)
		{
			only &= is_anchor_value(json_string_value(json_object_get(pair, "value")));
			json_decref(start);
			start = json_incref(json_object_get(pair, "key"));
		}
		more = json_is_true(json_object_get(reply, "more"));
		json_decref(reply);
	}
	json_decref(start);
	return only;
}

/* Compacts up to the present revision. Returns 0, or an errno and why it did not. */
static int
compact(struct mls_etcd_quota *quota, uint64_t deadline_ms, struct mls_error *why)
{
	json_t *reply;
	int rc;

	if (quota->compaction == MLS_ETCD_COMPACT_NEVER) {
		return mls_error_set(why, -EPERM, "compact is false");
	}
	if (quota->compaction == MLS_ETCD_COMPACT_IF_UNSHARED &&
	    !holds_only_anchors(quota->client, deadline_ms)) {
		return mls_error_set(why, -EPERM, "others may use it, and compact=true is not set");
	}
	rc = call(quota->client, "kv/compaction",
		  json_pack("{sI}", "revision", (json_int_t)quota->client->revision), deadline_ms,
		  &reply, why);
	json_decref(reply);
	/* Another anchor was first. */
	return rc != 0 && strstr(why->message, "has been compacted") ? 0 : rc;
}

/* Returns 0, or an errno with a message if the operator should act. */
static int
check(struct mls_etcd_quota *quota, uint64_t deadline_ms, struct mls_error *error)
{
	struct mls_error why = {""};
	struct usage usage;
	uint64_t percent;

	deadline_ms = mls_min(deadline_ms, mls_anchor_now_ms() + CHECK_MS);
	if (!read_usage(quota->client, deadline_ms, &usage)) {
		quota->nearly_full = false;
		quota->updates_until_check = MAX_UPDATES_PER_CHECK / CHECKS_PER_FREE_SPACE;
		return mls_error_set(error, -EIO,
				     "etcd's /metrics cannot be read, so its quota is not watched; "
				     "make sure that the cluster compacts its history");
	}
	percent = usage.used * 100 / usage.quota;
	quota->nearly_full = percent >= STOP_PERCENT;
	quota->updates_until_check =
		mls_min((usage.quota - mls_min(usage.used, usage.quota)) / CHECKS_PER_FREE_SPACE /
				(UPDATE_BYTES + 2 * quota->key_len),
			MAX_UPDATES_PER_CHECK);
	if (percent < COMPACT_PERCENT) {
		return 0;
	}
	if (compact(quota, deadline_ms, &why) == 0) {
		/* The size falls a little later, as etcd works through the history. */
		quota->nearly_full = false;
		return 0;
	}
	return mls_error_set(error, -ENOSPC,
			     "etcd uses %" PRIu64 "%% of its quota, and updates stop at %u%%; "
			     "compact its history (the anchor does not: %s)",
			     percent, STOP_PERCENT, why.message);
}

/*
 * etcd counts the pages that a compaction freed only after later writes, so on a quiet cluster the
 * size would never fall. A lease that expires at once is a write that leaves no history.
 */
static void
refresh_usage(struct mls_etcd *client, uint64_t deadline_ms)
{
	json_t *reply;

	call(client, "lease/grant", json_pack("{si}", "TTL", 1), deadline_ms, &reply, NULL);
	json_decref(reply);
}

int
mls_etcd_quota_admit(struct mls_etcd_quota *quota, uint64_t deadline_ms, struct mls_error *error)
{
	struct mls_error why;

	if (quota->nearly_full && check(quota, deadline_ms, &why) != 0 && quota->nearly_full) {
		refresh_usage(quota->client, deadline_ms);
		return mls_error_set(error, -ENOSPC, "%s", why.message);
	}
	return 0;
}

void
mls_etcd_quota_updated(struct mls_etcd_quota *quota, uint64_t deadline_ms,
		       struct mls_error *warning)
{
	struct mls_error why;

	if (quota->updates_until_check > 0) {
		quota->updates_until_check--;
	} else if (check(quota, deadline_ms, &why) != 0 &&
		   mls_anchor_now_ms() >= quota->next_warning_ms) {
		quota->next_warning_ms = mls_anchor_now_ms() + WARNING_INTERVAL_MS;
		*warning = why;
	}
}
