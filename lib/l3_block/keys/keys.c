/* SPDX-License-Identifier: BSD-3-Clause */

#include "l3_block/keys/keys.h"

#include "base/secret.h"
#include "crypto/derive.h"

#define ALL_IDS MLS_KEY_IDS(MLS_MAX_DATA_KEYS)
/* A record has the cipher counted from this one. */
#define FIRST_CIPHER MLS_CIPHER_AES256_GCM

int
mls_keys_init(struct mls_keys *keys, uint32_t limit, uint64_t key_blocks)
{
	/* Sized for any growth, as cores read it with no lock. Only what is used takes memory. */
	keys->table = mls_secret_alloc(ALL_IDS * sizeof(*keys->table));
	keys->blocks = mls_secret_alloc(ALL_IDS * sizeof(*keys->blocks));
	keys->limit = limit;
	keys->key_blocks = key_blocks;
	keys->next_serial = 1;
	return keys->table && keys->blocks ? 0 : -ENOMEM;
}

void
mls_keys_destroy(struct mls_keys *keys)
{
	mls_secret_free(keys->table, ALL_IDS * sizeof(*keys->table));
	mls_secret_free(keys->blocks, ALL_IDS * sizeof(*keys->blocks));
}

static bool
use_id(struct mls_keys *keys, uint32_t id)
{
	if (id >= MLS_KEY_IDS(keys->limit)) {
		return false;
	}
	keys->id_end = mls_max(keys->id_end, id + 1);
	return true;
}

static void
install(struct mls_keys *keys, uint32_t id, const uint8_t *record)
{
	struct mls_data_key *key = &keys->table[id];

	keys->count += key->serial == 0;
	key->cipher = FIRST_CIPHER + record[3];
	key->generation = mls_load(record + 4, 4);
	memcpy(key->bytes, record + 8, MLS_KEY_SIZE);
	key->serial = keys->next_serial++;
}

int
mls_keys_load(struct mls_keys *keys, struct mls_store *store, struct mls_disk *disk)
{
	struct mls_reader *reader;
	uint8_t record[MLS_KEY_RECORD_SIZE];
	/* The block of the log that was last found unreadable. */
	uint64_t lost = UINT64_MAX;
	int rc = 0;

	keys->log = mls_store_next(store, MLS_BUCKET_KEYS, 0);
	if (!keys->log || keys->log->length % sizeof(record) != 0) {
		return -EBADMSG;
	}
	reader = mls_reader_create(disk, NULL, MLS_READ_AHEAD);
	if (!reader) {
		return -ENOMEM;
	}
	for (uint64_t at = 0; at < keys->log->length && rc == 0; at += sizeof(record)) {
		if (at / MLS_BLOCK_SIZE == lost) {
			continue;
		}
		rc = mls_read(reader, keys->log, at, sizeof(record), record);
		if (rc == -EBADMSG) {
			lost = at / MLS_BLOCK_SIZE;
			rc = 0;
			continue;
		}
		if (rc == 0 && (FIRST_CIPHER + record[3] > MLS_CIPHER_AEGIS ||
				!use_id(keys, mls_load(record, 3)))) {
			rc = -EBADMSG;
		}
		if (rc == 0) {
			install(keys, mls_load(record, 3), record);
		}
	}
	mls_wipe(record, sizeof(record));
	mls_reader_destroy(reader);
	return rc == 0 && lost != UINT64_MAX ? -EBADMSG : rc;
}

bool
mls_keys_log_is_full(const struct mls_keys *keys)
{
	uint64_t length = keys->log ? keys->log->length + MLS_KEY_RECORD_SIZE : 0;

	return !keys->log || length / MLS_BLOCK_SIZE > keys->log->capacity ||
	       length > mls_keys_log_bytes(keys->limit) ||
	       length > (4 * (uint64_t)keys->count + 16) * MLS_KEY_RECORD_SIZE;
}

/* Appends the records of the keys in [first, end) that exist. */
static int
append_keys(const struct mls_keys *keys, struct mls_disk *disk, struct mls_log *log, uint32_t first,
	    uint32_t end)
{
	struct mls_encoder records = {0};
	int rc;

	for (uint32_t id = first; id < end; id++) {
		if (keys->table[id].serial != 0) {
			mls_encode(&records, 3, id);
			mls_encode(&records, 1, keys->table[id].cipher - FIRST_CIPHER);
			mls_encode(&records, 4, keys->table[id].generation);
			mls_encode_bytes(&records, keys->table[id].bytes, MLS_KEY_SIZE);
		}
	}
	rc = records.failed ? -ENOMEM
			    : mls_append_once(disk, MLS_CAUSE_WAL, log, records.data, records.len);
	mls_encoder_free(&records);
	return rc;
}

int
mls_keys_rewrite(struct mls_keys *keys, struct mls_disk *disk, struct mls_log *fresh)
{
	int rc = append_keys(keys, disk, fresh, 0, keys->id_end);

	if (rc == 0) {
		rc = mls_store_replace(fresh->store, keys->log, fresh);
	}
	if (rc == 0) {
		keys->log = fresh;
	}
	return rc;
}

int
mls_keys_add(struct mls_keys *keys, struct mls_disk *disk, uint32_t generation,
	     enum mls_data_cipher cipher)
{
	uint8_t record[MLS_KEY_RECORD_SIZE];
	uint32_t id = 0;
	int rc;

	while (id < keys->id_end && keys->table[id].serial != 0) {
		id++;
	}
	if (!use_id(keys, id)) {
		return -ENOSPC;
	}
	record[3] = cipher - FIRST_CIPHER;
	mls_store(record + 4, 4, generation);
	rc = mls_random(record + 8, MLS_KEY_SIZE);
	if (rc == 0) {
		install(keys, id, record);
		keys->table[id].pinned = true;
		keys->blocks[id] = 0;
		rc = append_keys(keys, disk, keys->log, id, id + 1);
		mls_store_appended(keys->log);
	}
	if (rc == 0) {
		atomic_store(&keys->current, id);
	}
	mls_wipe(record, sizeof(record));
	return rc;
}

void
mls_keys_unpin_earlier(struct mls_keys *keys)
{
	uint64_t serial = keys->table[atomic_load(&keys->current)].serial;

	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->table[id].pinned && keys->table[id].serial < serial) {
			keys->table[id].pinned = false;
		}
	}
}

void
mls_keys_drop_if_idle(struct mls_keys *keys, uint32_t id)
{
	struct mls_data_key *key = &keys->table[id];

	if (keys->blocks[id] == 0 && key->serial != 0 && !key->pinned) {
		keys->drops++;
		key->serial = 0;
		mls_wipe(key->bytes, MLS_KEY_SIZE);
		key->generation = 0;
		key->retiring = false;
		key->leased = 0;
		keys->count--;
	}
}

void
mls_keys_drop_idle(struct mls_keys *keys)
{
	for (uint32_t id = 0; id < keys->id_end; id++) {
		mls_keys_drop_if_idle(keys, id);
	}
}

void
mls_keys_retire_older(struct mls_keys *keys, uint32_t generation)
{
	for (uint32_t id = 0; id < keys->id_end; id++) {
		struct mls_data_key *key = &keys->table[id];

		key->retiring |= key->serial != 0 && key->generation < generation;
	}
}

void
mls_keys_retire_least_used(struct mls_keys *keys)
{
	uint32_t wanted = keys->count / 2;

	for (uint64_t most = 1; wanted > 0 && most <= MLS_COUNTER_LIMIT; most *= 2) {
		for (uint32_t id = 0; id < keys->id_end && wanted > 0; id++) {
			struct mls_data_key *key = &keys->table[id];

			if (key->serial != 0 && !key->pinned && !key->retiring &&
			    keys->blocks[id] <= most) {
				key->retiring = true;
				wanted--;
			}
		}
	}
}

uint64_t
mls_keys_retiring_blocks(const struct mls_keys *keys)
{
	uint64_t blocks = 0;

	for (uint32_t id = 0; id < keys->id_end; id++) {
		blocks += keys->table[id].retiring ? keys->blocks[id] : 0;
	}
	return blocks;
}

bool
mls_keys_has_cipher(const struct mls_keys *keys, enum mls_data_cipher cipher)
{
	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->table[id].serial != 0 && keys->table[id].cipher == cipher) {
			return true;
		}
	}
	return false;
}

bool
mls_keys_has_older(const struct mls_keys *keys, uint32_t generation)
{
	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->table[id].serial != 0 && keys->table[id].generation < generation) {
			return true;
		}
	}
	return false;
}

void
mls_keys_encode_note(const struct mls_keys *keys, struct mls_encoder *note)
{
	for (uint32_t id = 0; id < keys->id_end; id++) {
		if (keys->blocks[id] > 0) {
			mls_encode(note, 4, id);
			mls_encode(note, 8, keys->blocks[id]);
		}
	}
}

int
mls_keys_decode_note(struct mls_keys *keys, const uint8_t *bytes, size_t len)
{
	struct mls_decoder note = {.data = bytes, .left = len};

	memset(keys->blocks, 0, keys->id_end * sizeof(*keys->blocks));
	while (note.left > 0) {
		uint32_t id = mls_decode(&note, 4);
		uint64_t blocks = mls_decode(&note, 8);

		if (note.failed || !use_id(keys, id)) {
			return -EBADMSG;
		}
		keys->blocks[id] = blocks;
	}
	return 0;
}

bool
mls_keys_replay(struct mls_keys *keys, uint32_t id, int64_t blocks)
{
	if (!use_id(keys, id)) {
		return false;
	}
	keys->blocks[id] += (uint64_t)blocks;
	return true;
}
