/* SPDX-License-Identifier: BSD-3-Clause */

#include "anchor/etcd_client.h"

#include "anchor/backend.h"
#include "mls/key.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PASS_PAUSE_MS 50u
#define PASSWORD_MAX 1024u
/* etcd 3.4 sends about 120 KB. */
#define METRICS_MAX ((size_t)4 << 20)
#define HTTP_OK 200
#define HTTP_SERVER_ERROR 500

/* Where the body of a reply goes. */
struct body {
	char *data;
	size_t size;
	size_t len;
};

static bool
has_path(CURLU *url)
{
	char *text = NULL;
	bool present =
		curl_url_get(url, CURLUPART_PATH, &text, 0) == CURLUE_OK && strcmp(text, "/") != 0;

	curl_free(text);
	return present;
}

static const char *
endpoint_fault(const char *text, bool allow_http)
{
	bool http = strncasecmp(text, "http://", strlen("http://")) == 0;
	CURLU *url = curl_url();
	const char *fault = NULL;

	if (!url || (!http && strncasecmp(text, "https://", strlen("https://")) != 0) ||
	    curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK || has_path(url) ||
	    strpbrk(text, "?#")) {
		fault = "is not of the form https://HOST:PORT";
	} else if (strchr(text, '@')) {
		fault = "holds a user or a password; use the options user and password_file";
	} else if (http && !allow_http) {
		fault = "is not https, so its replies can be forged; on a trusted link, add "
			"allow_http=true";
	}
	curl_url_cleanup(url);
	return fault;
}

int
mls_etcd_set_endpoints(struct mls_etcd *etcd, const char *list, bool allow_http,
		       struct mls_error *error)
{
	do {
		const char *fault;
		size_t len;
		char *url;

		list += strspn(list, " ");
		len = strcspn(list, ",");
		if (etcd->endpoint_count == MLS_ETCD_MAX_ENDPOINTS || len >= MLS_ETCD_URL_SIZE) {
			return mls_error_set(error, -EINVAL,
					     "endpoints takes at most %u URLs of %u bytes each",
					     MLS_ETCD_MAX_ENDPOINTS, MLS_ETCD_URL_SIZE - 1);
		}
		url = memcpy(etcd->endpoints[etcd->endpoint_count++], list, len);
		list += len;
		while (len > 0 && (url[len - 1] == '/' || url[len - 1] == ' ')) {
			url[--len] = '\0';
		}
		fault = endpoint_fault(url, allow_http);
		if (fault) {
			return mls_error_set(error, -EINVAL, "URL %u of endpoints %s",
					     etcd->endpoint_count, fault);
		}
	} while (*list++ == ',');
	return 0;
}

static size_t
collect(char *data, size_t size, size_t count, void *arg)
{
	struct body *body = arg;

	if (count > body->size - body->len) {
		return 0;
	}
	memcpy(body->data + body->len, data, count);
	body->len += count;
	return count;
}

static void
init_library(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static int
open_handle(struct mls_etcd *etcd, struct mls_error *error)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	CURL *curl;
	bool bad;

	pthread_once(&once, init_library);
	curl = curl_easy_init();
	bad = !curl || curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
	      curl_easy_setopt(curl, CURLOPT_PROXY, "") ||
	      curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
	      curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
	      curl_easy_setopt(curl, CURLOPT_SSLCERT, etcd->cert_file) ||
	      curl_easy_setopt(curl, CURLOPT_SSLKEY, etcd->key_file) ||
	      /* Or OpenSSL would ask at the terminal for the password of an encrypted key. */
	      curl_easy_setopt(curl, CURLOPT_KEYPASSWD, "") ||
	      curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, etcd->curl_error) ||
	      curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
	if (!bad && etcd->ca_file) {
		/* The system's authorities are then not trusted. */
		bad = curl_easy_setopt(curl, CURLOPT_CAINFO, etcd->ca_file) ||
		      curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	if (bad) {
		curl_easy_cleanup(curl);
		return mls_error_set(error, -EIO, "cannot set up libcurl with TLS");
	}
	etcd->curl = curl;
	return 0;
}

/* One request to the current endpoint: a POST of `request`, or a GET if that is NULL. */
static int
transfer(struct mls_etcd *etcd, const char *path, const char *request, uint64_t deadline_ms,
	 struct body *body, long *status, struct mls_error *error)
{
	const char *endpoint = etcd->endpoints[etcd->current];
	uint64_t now = mls_anchor_now_ms();
	char url[MLS_ETCD_URL_SIZE + 32];
	CURLcode code;

	snprintf(url, sizeof(url), "%s/%s", endpoint, path);
	if (curl_easy_setopt(etcd->curl, CURLOPT_URL, url) != CURLE_OK) {
		return mls_error_set(error, -ENOMEM, "out of memory");
	}
	curl_easy_setopt(etcd->curl, CURLOPT_POSTFIELDS, request);
	curl_easy_setopt(etcd->curl, request ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(etcd->curl, CURLOPT_WRITEDATA, body);
	curl_easy_setopt(etcd->curl, CURLOPT_HTTPHEADER, etcd->token);
	curl_easy_setopt(etcd->curl, CURLOPT_TIMEOUT_MS,
			 now < deadline_ms ? (long)(deadline_ms - now) : 1L);
	code = curl_easy_perform(etcd->curl);
	if (code == CURLE_WRITE_ERROR) {
		return mls_error_set(error, -EBADMSG,
				     "%s: the reply is too long for an anchor record", endpoint);
	}
	if (code != CURLE_OK) {
		return mls_error_set(
			error, code == CURLE_OPERATION_TIMEDOUT ? -EAGAIN : -EHOSTUNREACH, "%s: %s",
			endpoint, *etcd->curl_error ? etcd->curl_error : curl_easy_strerror(code));
	}
	curl_easy_getinfo(etcd->curl, CURLINFO_RESPONSE_CODE, status);
	return 0;
}

/* One call of the gateway. -EAGAIN says that the cluster may answer in a moment. */
static int
post(struct mls_etcd *etcd, const char *method, const char *request, uint64_t deadline_ms,
     json_t **reply, struct mls_error *error)
{
	const char *endpoint = etcd->endpoints[etcd->current], *message;
	struct body body = {.data = etcd->reply, .size = sizeof(etcd->reply)};
	char path[32];
	long status = 0;
	int rc;

	snprintf(path, sizeof(path), "v3/%s", method);
	rc = transfer(etcd, path, request, deadline_ms, &body, &status, error);
	if (rc != 0) {
		return rc;
	}
	*reply = json_loadb(body.data, body.len, 0, NULL);
	/* The gateway omits empty fields, so only the header tells its reply from any other. */
	if (status == HTTP_OK && json_is_object(json_object_get(*reply, "header"))) {
		const json_t *revision =
			json_object_get(json_object_get(*reply, "header"), "revision");

		etcd->revision = strtoll(json_string_value(revision) ?: "0", NULL, 10);
		return 0;
	}
	message = json_string_value(json_object_get(*reply, "message"));
	mls_error_set(error, 0, "%s: HTTP status %ld: %.200s%s", endpoint, status,
		      message ? message : "not a reply of etcd's v3 gateway",
		      message && strstr(message, "database space exceeded")
			      ? "; compact and defragment etcd, then disarm its alarm"
			      : "");
	json_decref(*reply);
	*reply = NULL;
	return status >= HTTP_SERVER_ERROR ? -EAGAIN : -EIO;
}

static void
wipe(const char *secret)
{
	if (secret) {
		OPENSSL_cleanse((char *)secret, strlen(secret));
	}
}

static void
drop_token(struct mls_etcd *etcd)
{
	if (etcd->token) {
		wipe(etcd->token->data);
		curl_slist_free_all(etcd->token);
		etcd->token = NULL;
	}
}

struct login {
	char password[PASSWORD_MAX + 1];
	/* JSON takes up to six characters for a byte. Afterwards it holds the token's header. */
	char text[6 * (PASSWORD_MAX + MLS_ANCHOR_SPEC_MAX) + 64];
};

static int
compose_login(struct mls_etcd *etcd, struct login *login, struct mls_error *error)
{
	ssize_t len = mls_anchor_load_line(etcd->password_file, login->password,
					   sizeof(login->password), error);
	json_t *request;

	if (len < 0) {
		return (int)len;
	}
	request = json_pack("{ss ss}", "name", etcd->user, "password", login->password);
	if (!request) {
		return mls_error_set(error, -EINVAL, "user and password_file must be UTF-8 text");
	}
	json_dumpb(request, login->text, sizeof(login->text) - 1, JSON_COMPACT);
	wipe(json_string_value(json_object_get(request, "password")));
	json_decref(request);
	return 0;
}

static int
log_in(struct mls_etcd *etcd, uint64_t deadline_ms, struct mls_error *error)
{
	struct login *login = mls_secret_alloc(sizeof(*login));
	json_t *reply = NULL;
	const char *token;
	int rc;

	if (!login) {
		return mls_error_set(error, -ENOMEM, "out of memory");
	}
	rc = compose_login(etcd, login, error);
	if (rc == 0) {
		rc = post(etcd, "auth/authenticate", login->text, deadline_ms, &reply, error);
	}
	token = json_string_value(json_object_get(reply, "token"));
	if (token && !strpbrk(token, "\r\n")) {
		snprintf(login->text, sizeof(login->text), "Authorization: %s", token);
		etcd->token = curl_slist_append(NULL, login->text);
	}
	if (rc == 0 && !etcd->token) {
		rc = mls_error_set(error, -EIO, "etcd gave the user no token");
	}
	wipe(token);
	json_decref(reply);
	mls_secret_free(login, sizeof(*login));
	return rc;
}

static int
post_as_user(struct mls_etcd *etcd, const char *method, const char *body, uint64_t deadline_ms,
	     json_t **reply, struct mls_error *error)
{
	int rc = 0;

	if (etcd->token) {
		rc = post(etcd, method, body, deadline_ms, reply, error);
		if (rc == 0) {
			return 0;
		}
		/* A token lapses with time, a restart or a change of roles; the errors differ. */
		drop_token(etcd);
		if (rc == -EHOSTUNREACH || mls_anchor_now_ms() >= deadline_ms) {
			return rc;
		}
	}
	rc = etcd->user ? log_in(etcd, deadline_ms, error) : 0;
	return rc == 0 ? post(etcd, method, body, deadline_ms, reply, error) : rc;
}

/* Each endpoint gets an equal share of the time. Passes repeat while an election may be on. */
static int
post_to_any(struct mls_etcd *etcd, const char *method, const char *body, uint32_t timeout_ms,
	    json_t **reply, struct mls_error *error)
{
	uint64_t end = mls_anchor_now_ms() + timeout_ms;
	bool hope;
	int rc = -EHOSTUNREACH;

	do {
		hope = false;
		for (unsigned i = 0; i < etcd->endpoint_count; i++) {
			uint64_t share = mls_anchor_now_ms() + timeout_ms / etcd->endpoint_count;

			rc = post_as_user(etcd, method, body, share < end ? share : end, reply,
					  error);
			if (rc == 0) {
				return 0;
			}
			hope |= rc == -EAGAIN;
			etcd->current = (etcd->current + 1) % etcd->endpoint_count;
			if (mls_anchor_now_ms() + PASS_PAUSE_MS >= end) {
				return hope ? -ETIMEDOUT : rc;
			}
		}
	} while (hope && usleep(PASS_PAUSE_MS * 1000) == 0);
	return rc;
}

int
mls_etcd_call(struct mls_etcd *etcd, const char *method, json_t *request, uint32_t timeout_ms,
	      json_t **reply, struct mls_error *error)
{
	char *body = request ? json_dumps(request, JSON_COMPACT) : NULL;
	int rc = body ? 0 : mls_error_set(error, -ENOMEM, "out of memory");

	*reply = NULL;
	json_decref(request);
	if (rc == 0 && !etcd->curl) {
		rc = open_handle(etcd, error);
	}
	if (rc == 0) {
		rc = post_to_any(etcd, method, body, timeout_ms, reply, error);
	}
	free(body);
	return rc;
}

char *
mls_etcd_get_metrics(struct mls_etcd *etcd, uint64_t deadline_ms)
{
	struct body body = {.data = calloc(1, METRICS_MAX + 1), .size = METRICS_MAX};
	long status = 0;

	if (body.data && (transfer(etcd, "metrics", NULL, deadline_ms, &body, &status, NULL) != 0 ||
			  status != HTTP_OK)) {
		free(body.data);
		return NULL;
	}
	return body.data;
}

void
mls_etcd_close(struct mls_etcd *etcd)
{
	curl_easy_cleanup(etcd->curl);
	drop_token(etcd);
}
