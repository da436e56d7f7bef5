/* SPDX-License-Identifier: BSD-3-Clause */

#include "hub.h"

#include <arpa/inet.h>
#include <strings.h>

#include <curl/curl.h>

#include "../terminal.h"

#define USUAL_HUB "http://127.0.0.1:8006"
#define KBS "kbs:///"
#define HTTP "http://"
#define RESOURCES "/cdh/resource/"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define URL_MAX 1024

struct reply {
	struct keys *keys;
	size_t len;
};

static bool
starts_with(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* The hub passes the path on as it is, so an escape in it would name another resource. */
static bool
is_resource(const char *path)
{
	for (int part = 0; part < 3; part++) {
		size_t len = strspn(path, NAME_CHARACTERS);

		if (strspn(path, ".") == len || path[len] != (part < 2 ? '/' : '\0')) {
			return false;
		}
		path += len + 1;
	}
	return true;
}

/* Whether the first `len` bytes are a loopback host and, if anything more, a port. */
static bool
is_local(const char *authority, size_t len)
{
	char *host = strndupa(authority, len), *port = strrchr(host, ':');
	struct in_addr address;

	if (port != NULL && port[1 + strspn(port + 1, "0123456789")] == '\0') {
		*port = '\0';
	}
	return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
	       (inet_pton(AF_INET, host, &address) == 1 &&
		ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static int
make_url(const char *uri, char *url, struct mls_error *error)
{
	const char *hub = getenv("MLS_CDH_URL") ?: USUAL_HUB, *host = url + strlen(HTTP), *path;
	const int hub_len = (int)strlen(hub) - (hub[0] != '\0' && hub[strlen(hub) - 1] == '/');
	int len = starts_with(uri, KBS) ? snprintf(url, URL_MAX, "%.*s" RESOURCES "%s", hub_len,
						   hub, uri + strlen(KBS))
					: snprintf(url, URL_MAX, "%s", uri);

	path = starts_with(url, HTTP) ? strchr(host, '/') : NULL;
	if (len >= URL_MAX || path == NULL || strncmp(path, RESOURCES, strlen(RESOURCES)) != 0 ||
	    !is_resource(path + strlen(RESOURCES))) {
		return mls_error_set(error, -EINVAL,
				     "cdh: takes " KBS
				     "REPO/TYPE/TAG, with MLS_CDH_URL unset or " HTTP
				     "HOST:PORT; or " HTTP "HOST:PORT" RESOURCES
				     "REPO/TYPE/TAG. The three names have letters, digits, \".\", "
				     "\"_\" and \"-\", and the URL under %d bytes",
				     URL_MAX);
	}
	if (!is_local(host, (size_t)(path - host))) {
		return mls_error_set(error, -EINVAL,
				     "the hub sends keys in clear, so its host must be localhost, "
				     "[::1] or in 127.0.0.0/8");
	}
	return 0;
}

int
hub_check(const char *uri, struct mls_error *error)
{
	char url[URL_MAX];

	return make_url(uri, url, error);
}

/* The data lies in libcurl's buffer, which is not secret memory, so it is wiped there. */
static size_t
take(char *data, size_t size, size_t count, void *arg)
{
	struct reply *reply = arg;
	size_t taken = mls_min(count, sizeof(reply->keys->text) - reply->len);

	memcpy(reply->keys->text + reply->len, data, taken);
	explicit_bzero(data, count);
	reply->len += taken;
	return taken;
}

static int
stop_on_signal(void *arg, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	return interrupted();
}

ssize_t
hub_fetch(struct ctl *ctl, const char *uri, uint32_t timeout_s)
{
	char url[URL_MAX], why[CURL_ERROR_SIZE] = "";
	struct reply reply = {.keys = ctl->keys};
	int rc = make_url(uri, url, &ctl->error);
	CURL *curl = rc == 0 ? curl_easy_init() : NULL;
	CURLcode result;
	long status = 0;

	if (curl == NULL) {
		return rc != 0 ? rc : mls_error_set(&ctl->error, -ENOMEM, "out of memory");
	}
	/* No proxy, whatever the environment says. Nor does libcurl follow a redirect unasked. */
	result = curl_easy_setopt(curl, CURLOPT_PROXY, "")
			 ?: curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)timeout_s);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, why);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_on_signal);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	result = result ?: curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_cleanup(curl);
	if (status != 0 && status != 200) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "the hub answered with status %ld; its log says whether "
				     "attestation failed or the resource is missing",
				     status);
	}
	if (result != CURLE_OK && reply.len <= MLS_KEY_TEXT_MAX) {
		return mls_error_set(&ctl->error, -ENOKEY, "the hub did not answer: %s",
				     why[0] != '\0' ? why : curl_easy_strerror(result));
	}
	return (ssize_t)reply.len;
}
