/* SPDX-License-Identifier: BSD-3-Clause */

#include "client.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../files.h"
#include "../terminal.h"

#define STATS_TIMEOUT_S 20
/* JSON-RPC's own codes are below this. */
#define LOWEST_ERRNO (-4095)

static size_t
read_some(void *buffer, size_t size, void *fd)
{
	return interrupted() ? (size_t)-1 : (size_t)read(*(int *)fd, buffer, size);
}

static int
take_reply(struct ctl *ctl, json_t *reply, json_t **result)
{
	const char *message;
	int code;

	if (json_unpack(reply, "{s{si ss}}", "error", "code", &code, "message", &message) == 0) {
		return mls_error_set(&ctl->error, code < LOWEST_ERRNO || code >= 0 ? -EINVAL : code,
				     "%s", message);
	}
	if (result != NULL) {
		*result = json_incref(json_object_get(reply, "result"));
	}
	return 0;
}

static int
exchange(struct ctl *ctl, const char *name, int fd, const char *request, json_t **result)
{
	json_t *reply = NULL;
	int rc;

	errno = 0;
	if (write_fully(fd, request, strlen(request)) == 0) {
		reply = json_load_callback(read_some, &fd, JSON_DISABLE_EOF_CHECK, NULL);
	}
	if (reply != NULL) {
		rc = take_reply(ctl, reply, result);
		json_decref(reply);
		return rc;
	}
	if (errno == EAGAIN) {
		return mls_error_set(&ctl->error, -ETIMEDOUT,
				     "the process that serves %s does not answer", name);
	}
	return check_interrupt(ctl)
		       ?: mls_error_set(&ctl->error, -ECONNRESET,
					"the process that serves %s has ended", name);
}

static int
call(struct ctl *ctl, const char *name, const char *method, json_t *params, time_t timeout_s,
     json_t **result)
{
	json_t *request = json_pack("{ss si ss so}", "jsonrpc", "2.0", "id", 1, "method", method,
				    "params", params);
	char *text;
	const struct timeval timeout = {.tv_sec = timeout_s};
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int rc, fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* Some of SPDK's methods refuse even an empty object. */
	if (json_object_size(json_object_get(request, "params")) == 0) {
		json_object_del(request, "params");
	}
	text = json_dumps(request, JSON_COMPACT);
	memccpy(address.sun_path, record_path(name, "rpc.sock").text, '\0',
		sizeof(address.sun_path) - 1);
	if (text == NULL) {
		rc = mls_error_set(&ctl->error, -EINVAL,
				   "a path, a label or an option is not UTF-8");
	} else if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
		   connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
		rc = mls_error_set(&ctl->error, -ECONNREFUSED,
				   "cannot reach the process that serves %s: %s", name,
				   strerror(errno));
	} else {
		rc = exchange(ctl, name, fd, text, result);
	}
	if (fd >= 0) {
		close(fd);
	}
	free(text);
	json_decref(request);
	return rc;
}

int
client_call(struct ctl *ctl, const char *name, const char *method, json_t *params, json_t **result)
{
	return call(ctl, name, method, params, 0, result);
}

int
client_stats(struct ctl *ctl, const char *name, json_t **stats)
{
	json_t *list = NULL;
	int rc = call(ctl, name, "bdev_mls_get_stats", json_pack("{ss}", "name", name),
		      STATS_TIMEOUT_S, &list);

	*stats = json_incref(json_array_get(list, 0));
	json_decref(list);
	return rc;
}

uint64_t
stats_figure(json_t *stats, const char *group, const char *figure)
{
	return (uint64_t)json_integer_value(json_object_get(json_object_get(stats, group), figure));
}

const char *
stats_text(json_t *stats, const char *field)
{
	return json_string_value(json_object_get(stats, field)) ?: "";
}

static void
remove_from_keyring(struct ctl *ctl, const char *name, const char *label)
{
	const struct mls_error error = ctl->error;

	client_call(ctl, name, "keyring_file_remove_key", json_pack("{ss}", "name", label), NULL);
	ctl->error = error;
}

int
client_lend_key(struct ctl *ctl, const char *name, const struct mls_key *key, const char *label,
		struct lent_key *lent)
{
	char *text = ctl->keys->text;
	json_t *known = NULL, *entry;
	size_t i;
	int rc;

	if (strchr(label, ':') != NULL) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "the label \"%s\" has a colon, which an open volume cannot "
				     "take; give another with --key-name",
				     label);
	}
	for (i = 0; i < MLS_KEY_SIZE; i++) {
		sprintf(text + 2 * i, "%02x", key->bytes[i]);
	}
	snprintf(lent->label, sizeof(lent->label), "%s", label);
	lent->fd = memfd_create("key", MFD_CLOEXEC);
	if (lent->fd < 0 || fchmod(lent->fd, 0600) != 0 ||
	    write_fully(lent->fd, text, 2 * MLS_KEY_SIZE) != 0) {
		return fail_with_errno(ctl, "make a file for", "the key");
	}
	/* A command that was killed leaves the names of its keys behind. */
	rc = client_call(ctl, name, "keyring_get_keys", json_object(), &known);
	json_array_foreach(known, i, entry)
	{
		if (strcmp(stats_text(entry, "name"), label) == 0) {
			remove_from_keyring(ctl, name, label);
		}
	}
	json_decref(known);
	return rc
		       ?: client_call(
				  ctl, name, "keyring_file_add_key",
				  json_pack("{ss ss}", "name", label, "path",
					    path_printf("/proc/%d/fd/%d", getpid(), lent->fd).text),
				  NULL);
}

void
client_take_back(struct ctl *ctl, const char *name, struct lent_key *lent)
{
	static const uint8_t zeroes[2 * MLS_KEY_SIZE];

	if (lent->fd <= 0) {
		return;
	}
	remove_from_keyring(ctl, name, lent->label);
	if (pwrite(lent->fd, zeroes, sizeof(zeroes), 0) < 0) {
		print_message("a copy of the key could not be wiped from memory");
	}
	close(lent->fd);
	lent->fd = 0;
}
