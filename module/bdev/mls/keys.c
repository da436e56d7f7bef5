/* SPDX-License-Identifier: BSD-3-Clause */

#include "keys.h"

#include "spdk/keyring.h"
#include "spdk/string.h"

#define STDIO_CANDIDATES 8u

/*
 * SPDK's file keyring reads through stdio, whose buffer is freed with the key still in it. The
 * allocator offers that block to the next requests of its size, which is the file system's block
 * size or BUFSIZ. So take those blocks, and wipe them.
 */
static void
wipe_stdio_buffers(void)
{
	void *blocks[STDIO_CANDIDATES];

	for (size_t size = 4096; size <= BUFSIZ; size *= 2) {
		for (unsigned i = 0; i < STDIO_CANDIDATES; i++) {
			blocks[i] = malloc(size);
			if (blocks[i]) {
				explicit_bzero(blocks[i], size);
			}
		}
		for (unsigned i = 0; i < STDIO_CANDIDATES; i++) {
			free(blocks[i]);
		}
	}
}

static int
read_key(struct spdk_key *source, const char *name, struct mls_key *key, struct mls_error *error)
{
	void *text = mls_secret_alloc(MLS_KEY_TEXT_MAX);
	int len, rc;

	if (!text) {
		return mls_error_set(error, -ENOMEM, "no memory for key '%s'", name);
	}
	len = spdk_key_get_key(source, text, MLS_KEY_TEXT_MAX);
	wipe_stdio_buffers();
	if (len >= 0) {
		rc = mls_key_parse(key, name, text, len, error);
	} else if (len == -ENOBUFS) {
		rc = mls_error_set(
			error, -EINVAL,
			"key '%s' is over %u bytes long, but a key is %u bytes, raw or as "
			"hex or base64 text: make one with 'openssl rand -hex %u'",
			name, MLS_KEY_TEXT_MAX, MLS_KEY_SIZE, MLS_KEY_SIZE);
	} else {
		rc = mls_error_set(
			error, -ENOKEY,
			"the keyring cannot read key '%s': %s. A key file must belong to "
			"the target's user, with mode 0600",
			name, spdk_strerror(-len));
	}
	mls_secret_free(text, MLS_KEY_TEXT_MAX);
	return rc;
}

int
vbdev_mls_key_load(const char *name, struct mls_key **key, struct mls_error *error)
{
	struct spdk_key *source = spdk_keyring_get_key(name);
	int rc;

	if (!source) {
		return mls_error_set(
			error, -ENOKEY,
			"the keyring has no key '%s': add it with keyring_file_add_key, "
			"or turn on the Linux keyring with keyring_linux_set_options",
			name);
	}
	*key = mls_secret_alloc(sizeof(**key));
	rc = *key ? read_key(source, name, *key, error)
		  : mls_error_set(error, -ENOMEM, "no memory for key '%s'", name);
	spdk_keyring_put_key(source);
	if (rc != 0) {
		vbdev_mls_key_free(key);
	}
	return rc;
}

void
vbdev_mls_key_free(struct mls_key **key)
{
	mls_secret_free(*key, sizeof(**key));
	*key = NULL;
}

static void
count_key(void *arg, struct spdk_key *source)
{
	size_t *count = arg;

	(*count)++;
}

/* The keyring holds keys of other kinds too, such as those for TLS. They are passed over. */
static void
add_key(void *arg, struct spdk_key *source)
{
	struct vbdev_mls_key_set *set = arg;
	const char *name = spdk_key_get_name(source);

	if (set->count < set->capacity &&
	    read_key(source, name, &set->keys[set->count], NULL) == 0) {
		set->names[set->count] = strdup(name);
		set->count += set->names[set->count] != NULL;
	}
}

static int
load_listed(struct vbdev_mls_key_set *set)
{
	/* One more than is needed, so that an empty keyring is no special case. */
	size_t capacity = 1;

	spdk_keyring_for_each_key(NULL, &capacity, count_key, 0);
	*set = (struct vbdev_mls_key_set){
		.keys = mls_secret_alloc(capacity * sizeof(*set->keys)),
		.names = calloc(capacity, sizeof(*set->names)),
		.capacity = capacity,
	};
	if (!set->keys || !set->names) {
		vbdev_mls_key_set_free(set);
		return -ENOMEM;
	}
	spdk_keyring_for_each_key(NULL, set, add_key, 0);
	return 0;
}

int
vbdev_mls_key_set_load(struct vbdev_mls_key_set *set, const struct mls_info *info,
		       struct mls_error *error)
{
	struct spdk_key *labelled[MLS_KEY_SLOTS] = {0};
	int rc;

	/* SPDK lists a key of the Linux keyring only while somebody holds it by name. */
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (info->slots[i].used) {
			labelled[i] = spdk_keyring_get_key(info->slots[i].name);
		}
	}
	rc = load_listed(set);
	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (labelled[i]) {
			spdk_keyring_put_key(labelled[i]);
		}
	}
	return rc == 0 ? 0 : mls_error_set(error, rc, "no memory for the keyring's keys");
}

void
vbdev_mls_key_set_free(struct vbdev_mls_key_set *set)
{
	for (size_t i = 0; set->names && i < set->count; i++) {
		free(set->names[i]);
	}
	free(set->names);
	mls_secret_free(set->keys, set->capacity * sizeof(*set->keys));
	*set = (struct vbdev_mls_key_set){0};
}
