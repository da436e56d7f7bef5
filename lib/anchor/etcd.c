/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * etcd:KEY?endpoints=URL,... keeps the record as the text value of one key. A read is a range
 * request, which etcd makes linearizable unless asked not to. A swap is a transaction.
 * So a member that is cut off gives no answer rather than an old one, and under TLS the network
 * need not be trusted. A key with another value is refused and never overwritten.
 *
 * The client's key may be in cert_file. No proxy is used, and no redirect is followed.
 */

#include "anchor/backend.h"
#include "anchor/etcd_quota.h"

#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

/* The gateway takes and gives keys and values in base64. */
#define BASE64_SIZE(len) (((len) + 2) / 3 * 4 + 1)
#define VALUE_SIZE BASE64_SIZE(MLS_ANCHOR_TEXT_LEN)

_Static_assert(MLS_ANCHOR_TEXT_LEN % 3 == 0, "a value has no padding to strip");

struct etcd_anchor {
	struct mls_anchor_backend backend;
	char key[BASE64_SIZE(MLS_ANCHOR_SPEC_MAX)];
	struct mls_etcd client;
	struct mls_etcd_quota quota;
};

static const char *
encode_value(char *value, const uint8_t *record)
{
	char text[MLS_ANCHOR_TEXT_LEN + 1];

	mls_anchor_encode(text, record);
	EVP_EncodeBlock((uint8_t *)value, (uint8_t *)text, MLS_ANCHOR_TEXT_LEN);
	return value;
}

/* Takes only the very text that a swap compares. */
static int
decode_range(const json_t *range, uint8_t *record, struct mls_error *error)
{
	const json_t *pair = json_array_get(json_object_get(range, "kvs"), 0);
	const char *value = json_string_value(json_object_get(pair, "value"));
	char text[MLS_ANCHOR_TEXT_LEN] = "", again[VALUE_SIZE];

	if (!json_is_object(range)) {
		return mls_error_set(error, -EIO, "etcd's reply lacks the key's value");
	}
	if (!pair) {
		return -ENOENT;
	}
	if (value && strlen(value) == VALUE_SIZE - 1 &&
	    EVP_DecodeBlock((uint8_t *)text, (const uint8_t *)value, VALUE_SIZE - 1) > 0 &&
	    mls_anchor_decode(record, text, sizeof(text), error) == 0 &&
	    strcmp(encode_value(again, record), value) == 0) {
		return 0;
	}
	return mls_anchor_decode(record, "", 0, error);
}

static int
etcd_read(struct mls_anchor *anchor, uint8_t *record, struct mls_error *error)
{
	struct etcd_anchor *etcd = (struct etcd_anchor *)anchor;
	json_t *reply;
	int rc = mls_etcd_call(&etcd->client, "kv/range", json_pack("{ss}", "key", etcd->key),
			       etcd->backend.timeout_ms, &reply, error);

	rc = rc == 0 ? decode_range(reply, record, error) : rc;
	json_decref(reply);
	return rc;
}

static json_t *
transaction(const char *key, const uint8_t *expected, const uint8_t *record)
{
	char value[VALUE_SIZE];
	json_t *test =
		json_pack("{ss ss ss ss}", "key", key, "result", "EQUAL", "target",
			  expected ? "VALUE" : "CREATE", expected ? "value" : "create_revision",
			  expected ? encode_value(value, expected) : "0");

	return json_pack("{s[o] s[{s{ss ss}}] s[{s{ss}}]}", "compare", test, "success",
			 "request_put", "key", key, "value", encode_value(value, record), "failure",
			 "request_range", "key", key);
}

static int
send_swap(struct etcd_anchor *etcd, const uint8_t *expected, const uint8_t *record,
	  struct mls_error *error)
{
	uint8_t held[MLS_ANCHOR_RECORD_SIZE];
	json_t *reply;
	int rc = mls_etcd_call(&etcd->client, "kv/txn", transaction(etcd->key, expected, record),
			       etcd->backend.timeout_ms, &reply, error);

	if (rc == 0 && !json_is_true(json_object_get(reply, "succeeded"))) {
		const json_t *first = json_array_get(json_object_get(reply, "responses"), 0);

		rc = decode_range(json_object_get(first, "response_range"), held, error);
		/* If it holds our record, an earlier try got through and its reply was lost. */
		if (rc != 0 || memcmp(held, record, sizeof(held)) != 0) {
			rc = mls_anchor_compare(rc, held, expected, error);
			rc = rc != 0 ? rc : mls_error_set(error, -EIO, "etcd refused a valid swap");
		}
	}
	json_decref(reply);
	return rc;
}

static int
etcd_swap(struct mls_anchor *anchor, const uint8_t *expected, const uint8_t *record,
	  struct mls_error *error)
{
	struct etcd_anchor *etcd = (struct etcd_anchor *)anchor;
	uint64_t deadline_ms = mls_anchor_now_ms() + etcd->backend.timeout_ms;
	int rc = mls_etcd_quota_admit(&etcd->quota, deadline_ms, error);

	rc = rc == 0 ? send_swap(etcd, expected, record, error) : rc;
	if (rc == 0) {
		/* It may describe an endpoint that failed before another answered. */
		error->message[0] = '\0';
		mls_etcd_quota_updated(&etcd->quota, deadline_ms, error);
	}
	return rc;
}

static void
etcd_destroy(struct mls_anchor *anchor)
{
	mls_etcd_close(&((struct etcd_anchor *)anchor)->client);
}

static int
etcd_init(struct mls_anchor_backend *backend, struct mls_error *error)
{
	struct etcd_anchor *etcd = (struct etcd_anchor *)backend;
	struct mls_etcd *client = &etcd->client;
	const char *endpoints = NULL, *allow_http = NULL, *compact = NULL, *fault = NULL;
	const struct mls_anchor_option options[] = {{"endpoints", &endpoints},
						    {"ca_file", &client->ca_file},
						    {"cert_file", &client->cert_file},
						    {"key_file", &client->key_file},
						    {"user", &client->user},
						    {"password_file", &client->password_file},
						    {"allow_http", &allow_http},
						    {"compact", &compact},
						    {NULL, NULL}};
	int rc = mls_anchor_parse(backend, options, error);
	bool http = false, compacts = false;

	if (rc != 0 || (rc = mls_anchor_parse_flag("allow_http", allow_http, &http, error)) != 0 ||
	    (rc = mls_anchor_parse_flag("compact", compact, &compacts, error)) != 0) {
		return rc;
	}
	etcd->quota = (struct mls_etcd_quota){.client = client, .key_len = strlen(backend->text)};
	if (compact) {
		etcd->quota.compaction =
			compacts ? MLS_ETCD_COMPACT_ALWAYS : MLS_ETCD_COMPACT_NEVER;
	}
	if (!backend->text[0] || !endpoints) {
		fault = "give a key and endpoints, as in etcd:/mls/db?endpoints=https://HOST:2379";
	} else if (client->key_file && !client->cert_file) {
		fault = "key_file needs cert_file";
	} else if (!client->user != !client->password_file) {
		fault = "user and password_file go together";
	}
	if (fault) {
		return mls_error_set(error, -EINVAL, "%s", fault);
	}
	EVP_EncodeBlock((uint8_t *)etcd->key, (uint8_t *)backend->text, (int)strlen(backend->text));
	backend->ops = (struct mls_anchor){etcd_read, etcd_swap, etcd_destroy};
	return mls_etcd_set_endpoints(client, endpoints, http, error);
}

const struct mls_anchor_scheme mls_anchor_etcd = {"etcd:", sizeof(struct etcd_anchor), etcd_init};
