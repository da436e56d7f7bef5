/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/wal.h"

#define MAX_COUNT ((UINT32_C(1) << 24) - 1)
#define ITEMS_AT_ONCE 256u

static size_t
item_size(enum mls_frame type)
{
	switch (type) {
	case MLS_FRAME_NOTE:
		return 1;
	case MLS_FRAME_ENTRIES:
		return MLS_RECORD_SIZE;
	default:
		return MLS_BLOCK_REF_SIZE;
	}
}

int
mls_wal_append(struct mls_appender *wal, enum mls_frame type, const void *items, size_t count,
	       uint32_t settled)
{
	uint8_t head[MLS_FRAME_SIZE + 4];
	int rc;

	assert(count <= MAX_COUNT);
	mls_store(head, 1, type);
	mls_store(head + 1, 3, count);
	mls_store(head + MLS_FRAME_SIZE, 4, settled);
	rc = mls_append(wal, head, type == MLS_FRAME_SETTLED ? sizeof(head) : MLS_FRAME_SIZE);
	return rc != 0 ? rc : mls_append(wal, items, count * item_size(type));
}

struct player {
	struct mls_reader *reader;
	const struct mls_log *log;
	uint64_t offset;
	struct mls_memtable *memtable;
	uint64_t key_limit;
	const struct mls_replay *replay;
};

static int
take(struct player *player, void *out, size_t len)
{
	if (len > player->log->length - player->offset) {
		return -EBADMSG;
	}
	player->offset += len;
	return mls_read(player->reader, player->log, player->offset - len, len, out);
}

static int
play_note(struct player *player, size_t len)
{
	uint8_t *note = malloc(len + 1);
	int rc = note ? take(player, note, len) : -ENOMEM;

	if (rc == 0) {
		rc = player->replay->note(player->replay->arg, note, len);
	}
	free(note);
	return rc;
}

static int
play_entries(struct player *player, size_t count)
{
	struct mls_memtable *memtable = player->memtable;
	struct mls_record records[ITEMS_AT_ONCE];
	int rc = take(player, records, count * MLS_RECORD_SIZE);

	if (rc != 0) {
		return rc;
	}
	for (size_t i = 0; i < count; i++) {
		if (!mls_record_fits_wal(records[i].bytes, player->key_limit)) {
			return -EBADMSG;
		}
	}
	if (count > memtable->capacity - memtable->count) {
		return -EBADMSG;
	}
	rc = player->replay->added(player->replay->arg, records, count);
	if (rc == 0) {
		mls_memtable_add(memtable, records, count);
	}
	return rc;
}

static int
play_block_refs(struct player *player, size_t count)
{
	uint64_t block_refs[ITEMS_AT_ONCE];
	int rc = take(player, block_refs, count * MLS_BLOCK_REF_SIZE);

	return rc != 0 ? rc : player->replay->reported(player->replay->arg, block_refs, count);
}

static int
play_settled(struct player *player)
{
	uint32_t settled;
	int rc = take(player, &settled, 4);

	if (rc != 0) {
		return rc;
	}
	if (settled < player->memtable->settled || settled > player->memtable->count) {
		return -EBADMSG;
	}
	player->memtable->settled = settled;
	return 0;
}

static int
play_frame(struct player *player)
{
	bool first = player->offset == 0;
	uint8_t head[MLS_FRAME_SIZE];
	size_t count;
	int rc = take(player, head, sizeof(head));

	if (rc != 0) {
		return rc;
	}
	count = mls_load(head + 1, 3);
	if (head[0] < MLS_FRAME_NOTE || head[0] > MLS_FRAME_MERGED ||
	    first != (head[0] == MLS_FRAME_NOTE)) {
		return -EBADMSG;
	}
	if (first) {
		return play_note(player, count);
	}
	if (head[0] == MLS_FRAME_SETTLED) {
		rc = play_settled(player);
	}
	while (count > 0 && rc == 0) {
		size_t now = mls_min(count, ITEMS_AT_ONCE);

		rc = head[0] == MLS_FRAME_ENTRIES ? play_entries(player, now)
						  : play_block_refs(player, now);
		count -= now;
	}
	return rc;
}

int
mls_wal_replay(struct mls_reader *reader, const struct mls_log *log, struct mls_memtable *memtable,
	       uint64_t key_limit, const struct mls_replay *replay)
{
	struct player player = {reader, log, 0, memtable, key_limit, replay};
	int rc;

	do {
		rc = play_frame(&player);
	} while (rc == 0 && player.offset < log->length);
	return rc;
}
