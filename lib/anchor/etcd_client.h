/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests to an etcd cluster's JSON gateway, with fail-over. One thread at a time. */

#ifndef MLS_ANCHOR_ETCD_CLIENT_H
#define MLS_ANCHOR_ETCD_CLIENT_H

#include "mls/types.h"

#include <curl/curl.h>
#include <jansson.h>

#define MLS_ETCD_MAX_ENDPOINTS 9u
#define MLS_ETCD_URL_SIZE 300u
#define MLS_ETCD_REPLY_MAX 16384u

/* Starts zeroed. The owner sets the first group of fields, each of which may be NULL. */
struct mls_etcd {
	const char *ca_file, *cert_file, *key_file, *user, *password_file;

	char endpoints[MLS_ETCD_MAX_ENDPOINTS][MLS_ETCD_URL_SIZE];
	unsigned endpoint_count;
	/* The endpoint that answered last. */
	unsigned current;
	/* The revision of the cluster in its last reply. */
	int64_t revision;
	CURL *curl;
	/* The header with the user's token, once there is one. */
	struct curl_slist *token;
	char curl_error[CURL_ERROR_SIZE];
	char reply[MLS_ETCD_REPLY_MAX];
};

/* Takes URLs with commas between them. Returns 0 or -EINVAL. */
int mls_etcd_set_endpoints(struct mls_etcd *etcd, const char *list, bool allow_http,
			   struct mls_error *error);

/*
 * Posts the request, which it consumes, to one endpoint after another until one answers or the time
 * is up. So the cluster may get it more than once. The caller owns the reply.
 */
int mls_etcd_call(struct mls_etcd *etcd, const char *method, json_t *request, uint32_t timeout_ms,
		  json_t **reply, struct mls_error *error);

/*
 * The Prometheus metrics of the member that answered the last call, as a string for the caller to
 * free. NULL on any failure.
 */
char *mls_etcd_get_metrics(struct mls_etcd *etcd, uint64_t deadline_ms);

void mls_etcd_close(struct mls_etcd *etcd);

#endif
