/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The state of one run of mlsctl. Unless its header says otherwise, a function that takes `ctl` and
 * returns int returns 0, or a negative errno with `ctl->error` set. main turns that into the exit
 * status, and closes whatever the command left open.
 */

#ifndef MLSCTL_CTL_H
#define MLSCTL_CTL_H

#include <jansson.h>

#include "base/util.h"
#include "mls/io.h"
#include "mls/posix.h"
#include "mls/slot.h"
#include "mls/snapshot.h"

#include "mirror/members.h"
#include "options.h"

/* The size of one read or write in import and export. */
#define CHUNK_SIZE MLS_MIB

#define PASSPHRASE_MAX 1024u

struct passphrase {
	size_t len;
	/* Unicode's normal form can be three times as long. */
	uint8_t bytes[3 * PASSPHRASE_MAX];
};

struct keys {
	/* From `options.keys`. The first opens the volume. */
	struct mls_key given[MLS_KEY_SLOTS];
	/* From `options.new_key` or `options.old_key`. */
	struct mls_key other;
	/* What the slot of a new key must record. */
	struct mls_slot_info new_slot;
	/* A passphrase, and its repetition. */
	struct passphrase passphrases[2];
	/* A key file's content, with room to notice one that is too long. */
	char text[MLS_KEY_TEXT_MAX + 1];
};

struct ctl {
	struct options options;
	struct mls_error error;
	/* The result of the command, which main prints. */
	json_t *report;
	/* Standard output carries data, so the report goes to standard error. */
	bool stdout_has_data;
	/* From mls_secret_alloc: kept out of core dumps, and wiped when freed. */
	struct keys *keys;
	bool stdin_claimed;

	struct mls_loop *loop;
	struct members members;
	/* One of those. */
	struct mls_file *file;
	/* The volume is opened as a mirror, even if it is plain. */
	bool changes_members;
	/* For a format: the least size that hosts must get, or 0. */
	uint64_t volume_bytes;
	struct mls_volume_params params;
	struct mls_volume *volume;
	struct mls_channel *channel;
	/* What the channel reads, unless its id is 0. */
	struct mls_snapshot_info snapshot;
	struct mls_call call;
};

#endif
