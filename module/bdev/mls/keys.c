/* SPDX-License-Identifier: BSD-3-Clause */

#include "keys.h"

#include "spdk/log.h"
#include "spdk/util.h"

#include "executor.h"

#define POLL_US 500
#define TIMEOUT_NS (10 * SPDK_SEC_TO_NSEC)

static TAILQ_HEAD(, vbdev_mls_keys) g_loads = TAILQ_HEAD_INITIALIZER(g_loads);

void
vbdev_mls_key_free(struct mls_key **key)
{
	mls_secret_free(*key, sizeof(**key));
	*key = NULL;
}

static int
start_named(struct vbdev_mls_keys *keys, const char *name)
{
	struct spdk_key *source = spdk_keyring_get_key(name);

	if (!source) {
		keys->named_status = mls_error_set(
			&keys->named_error, -ENOKEY,
			"the keyring has no key '%s': add it with keyring_file_add_key, "
			"or turn on the Linux keyring with keyring_linux_set_options",
			name);
		return 0;
	}
	keys->named = mls_secret_alloc(sizeof(*keys->named));
	keys->named_read = vbdev_mls_key_read_start(source);
	spdk_keyring_put_key(source);
	return keys->named && keys->named_read ? 0 : -ENOMEM;
}

static void
count_key(void *arg, struct spdk_key *source)
{
	size_t *count = arg;

	(*count)++;
}

static void
start_read(void *arg, struct spdk_key *source)
{
	struct vbdev_mls_keys *keys = arg;

	if (keys->read_count < keys->capacity) {
		keys->reads[keys->read_count] = vbdev_mls_key_read_start(source);
		keys->read_count += keys->reads[keys->read_count] != NULL;
	}
}

static int
start_listed(struct vbdev_mls_keys *keys)
{
	size_t listed = 0;

	spdk_keyring_for_each_key(NULL, &listed, count_key, 0);
	/* One more than is needed, so that an empty keyring is no special case. */
	keys->capacity = listed + 1;
	keys->all = mls_secret_alloc(keys->capacity * sizeof(*keys->all));
	keys->names = calloc(keys->capacity, sizeof(*keys->names));
	keys->reads = calloc(keys->capacity, sizeof(struct vbdev_mls_key_read *));
	if (!keys->all || !keys->names || !keys->reads) {
		return -ENOMEM;
	}
	spdk_keyring_for_each_key(NULL, keys, start_read, 0);
	return keys->read_count < listed ? -ENOMEM : 0;
}

static int
start_all(struct vbdev_mls_keys *keys, const struct mls_info *volume)
{
	struct spdk_key *labelled[MLS_KEY_SLOTS] = {0};
	int rc;

	/* SPDK lists a key of the Linux keyring only while somebody holds it by name. */
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (volume->slots[i].used) {
			labelled[i] = spdk_keyring_get_key(volume->slots[i].name);
		}
	}
	rc = start_listed(keys);
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		spdk_keyring_put_key(labelled[i]);
	}
	return rc;
}

static bool
all_ended(const struct vbdev_mls_keys *keys)
{
	for (size_t i = 0; i < keys->read_count; i++) {
		if (!vbdev_mls_key_read_ended(keys->reads[i])) {
			return false;
		}
	}
	return !keys->named_read || vbdev_mls_key_read_ended(keys->named_read);
}

/* The keyring holds keys of other kinds too, such as those for TLS. They are passed over. */
static void
collect(struct vbdev_mls_keys *keys)
{
	if (keys->named_read) {
		keys->named_status = vbdev_mls_key_read_result(keys->named_read, keys->named,
							       &keys->named_error);
	}
	if (keys->named_status != 0) {
		vbdev_mls_key_free(&keys->named);
	}
	for (size_t i = 0; i < keys->read_count; i++) {
		struct mls_error error;
		int rc = vbdev_mls_key_read_result(keys->reads[i], &keys->all[keys->count], &error);

		if (rc == 0) {
			keys->names[keys->count++] = vbdev_mls_key_read_name(keys->reads[i]);
		} else if (rc != -EINVAL) {
			SPDK_WARNLOG("%s\n", error.message);
		}
	}
}

static void
end_load(struct vbdev_mls_keys *keys, int status)
{
	spdk_poller_unregister(&keys->poller);
	TAILQ_REMOVE(&g_loads, keys, link);
	keys->done(keys->arg, status);
}

static int
poll_reads(void *arg)
{
	struct vbdev_mls_keys *keys = arg;

	if (!all_ended(keys) && vbdev_mls_now_ns() < keys->deadline_ns) {
		return SPDK_POLLER_IDLE;
	}
	collect(keys);
	end_load(keys, 0);
	return SPDK_POLLER_BUSY;
}

int
vbdev_mls_keys_load(struct vbdev_mls_keys *keys, const char *name, const struct mls_info *volume,
		    mls_done_fn done, void *arg)
{
	int rc = name ? start_named(keys, name) : 0;

	if (rc == 0 && volume) {
		rc = start_all(keys, volume);
	}
	if (rc == 0) {
		keys->poller = SPDK_POLLER_REGISTER(poll_reads, keys, POLL_US);
	}
	if (!keys->poller) {
		return -ENOMEM;
	}
	keys->deadline_ns = vbdev_mls_now_ns() + TIMEOUT_NS;
	keys->done = done;
	keys->arg = arg;
	TAILQ_INSERT_TAIL(&g_loads, keys, link);
	return 0;
}

void
vbdev_mls_keys_free(struct vbdev_mls_keys *keys)
{
	assert(!keys->poller);
	vbdev_mls_key_free(&keys->named);
	vbdev_mls_key_read_free(keys->named_read);
	for (size_t i = 0; i < keys->read_count; i++) {
		vbdev_mls_key_read_free(keys->reads[i]);
	}
	free(keys->reads);
	free(keys->names);
	mls_secret_free(keys->all, keys->capacity * sizeof(*keys->all));
}

void
vbdev_mls_keys_cancel_all(void)
{
	struct vbdev_mls_keys *keys, *next;

	TAILQ_FOREACH_SAFE(keys, &g_loads, link, next) {
		end_load(keys, -ESHUTDOWN);
	}
}
