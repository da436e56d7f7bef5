/* SPDX-License-Identifier: BSD-3-Clause */

#include "slots.h"

#include <fcntl.h>
#include <unistd.h>

#include "../files.h"
#include "passphrase.h"

static uint64_t
rank(const struct header *copy)
{
	return copy->status == 0 ? mls_max(copy->info.generation, 1) : 0;
}

static int
newest_first(const void *a, const void *b)
{
	return (rank(a) < rank(b)) - (rank(a) > rank(b));
}

static int
read_headers(struct ctl *ctl, const char *image, struct header *copies)
{
	int fd = open(image, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0) {
		return fail_with_errno(ctl, "open", image);
	}
	/* Whoever wrote the header last may have gone past this cache. */
	posix_fadvise(fd, 0, (off_t)mls_bytes(MLS_HEADER_B_BLOCK + 1), POSIX_FADV_DONTNEED);
	headers_read_fd(fd, copies);
	close(fd);
	return 0;
}

int
slot_table_read(struct ctl *ctl, const char *image, struct slot_table *table)
{
	const size_t mirrors = image == ctl->options.image ? ctl->options.mirror_count : 0;
	const struct header *worst = table->copies;
	size_t read = 0;

	table->count = 0;
	for (size_t i = 0; i <= mirrors; i++) {
		if (read_headers(ctl, i == 0 ? image : ctl->options.mirrors[i - 1],
				 table->copies + read) == 0) {
			read += HEADER_COPIES;
		}
	}
	if (read == 0) {
		return -EIO;
	}
	qsort(table->copies, read, sizeof(table->copies[0]), newest_first);
	for (size_t i = 0; i < read; i++) {
		table->count += table->copies[i].status == 0;
		worst = worst->status == -ENODATA ? &table->copies[i] : worst;
	}
	return table->count > 0 ? 0
				: mls_error_set(&ctl->error, worst->status, "%s: %s", image,
						worst->error.message);
}

/* The slots of all copies, end to end. */
static const struct mls_slot_info *
slot_at(const struct slot_table *table, size_t index)
{
	return &table->copies[index / MLS_KEY_SLOTS].slots[index % MLS_KEY_SLOTS];
}

bool
slot_table_takes_passphrases(const struct slot_table *table)
{
	for (size_t i = 0; i < table->count * MLS_KEY_SLOTS; i++) {
		if (slot_at(table, i)->kind != MLS_SLOT_KEY) {
			return true;
		}
	}
	return false;
}

int
slot_named(const struct header *copy, const char *name)
{
	const struct mls_info *info = &copy->info;

	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		if (info->slots[i].used && strcmp(info->slots[i].name, name) == 0) {
			return (int)i;
		}
	}
	return -1;
}

/* If the key opens a slot, gives it that slot's label. */
static bool
opens(const struct slot_table *table, struct mls_key *key)
{
	for (const struct header *copy = table->copies; copy < table->copies + table->count;
	     copy++) {
		int slot = mls_header_find_slot(copy->block, key);

		if (slot >= 0) {
			memcpy(key->name, copy->info.slots[slot].name, MLS_KEY_NAME_SIZE);
			return true;
		}
	}
	return false;
}

static bool
is_repeat(const struct slot_table *table, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (memcmp(slot_at(table, i), slot_at(table, index),
			   sizeof(struct mls_slot_info)) == 0) {
			return true;
		}
	}
	return false;
}

int
slot_table_unlock(struct ctl *ctl, const struct slot_table *table,
		  const struct passphrase *passphrase, struct mls_key *key)
{
	int status = -EKEYREJECTED;

	if (mls_key_parse(key, NULL, passphrase->bytes, passphrase->len, NULL) == 0 &&
	    opens(table, key)) {
		return 0;
	}
	for (size_t i = 0; i < table->count * MLS_KEY_SLOTS && status != -EINTR; i++) {
		if (slot_at(table, i)->kind == MLS_SLOT_PASSPHRASE && !is_repeat(table, i)) {
			/* A slot that is too costly here must not hide the others. */
			int rc = passphrase_derive(ctl, passphrase, slot_at(table, i), key);

			if (rc == 0 && opens(table, key)) {
				return 0;
			}
			status = rc != 0 ? rc : status;
		}
	}
	if (status == -EKEYREJECTED) {
		mls_error_set(&ctl->error, 0, "no slot has that passphrase or recovery key");
	}
	return status;
}
