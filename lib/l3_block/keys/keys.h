/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The data keys. Each is random, and encrypts in one process only: the one that made it. So its
 * counter is never stored, and no crash, rollback or copy can bring a nonce back.
 *
 * The keys live in a log of their own. A record is id (3), cipher (1), generation (4) and key
 * (32); a later record replaces an earlier one with its id. How many blocks need each key is in the
 * WAL's note: id (4) and count (8) for each.
 *
 * The writer thread changes the table. A grace period keeps the current key alive for a core. Any
 * other may be wiped while a core reads it, which its serial then shows.
 */

#ifndef MLS_BLOCK_KEYS_H
#define MLS_BLOCK_KEYS_H

#include "l1_logstore/store.h"
#include "l3_block/common/limits.h"
#include "mls/cipher.h"

struct mls_data_key {
	uint8_t bytes[MLS_KEY_SIZE];
	/* Tells this key from others that had its id. 0 if the id is free. */
	_Atomic uint64_t serial;
	/* Rises with each rekey. */
	uint32_t generation;
	/* An enum mls_data_cipher. The key is never used with another. */
	_Atomic uint8_t cipher;
	/* Its blocks are to be encrypted anew. */
	bool retiring;
	/* It is current, or writes under it may still be on their way. */
	bool pinned;
	/* The first counter that no core has leased. */
	_Atomic uint64_t leased;
};

struct mls_keys {
	/* In secret memory, by id. */
	struct mls_data_key *table;
	_Atomic uint32_t current;
	/* Rises before a key is wiped. */
	_Atomic uint64_t drops;
	/* A key is replaced after so many blocks, well before its counters run out. */
	uint64_t key_blocks;

	/* By id: the valid blocks under each key. */
	_Alignas(MLS_CACHE_LINE) uint64_t *blocks;
	uint32_t limit;
	uint32_t count;
	/* No id from here on was ever used. */
	uint32_t id_end;
	uint64_t next_serial;
	struct mls_log *log;
};

/* Returns 0 or -ENOMEM; destroy it either way. */
int mls_keys_init(struct mls_keys *keys, uint32_t limit, uint64_t key_blocks);
void mls_keys_destroy(struct mls_keys *keys);

/* Reads the log. Waits. 0, -EIO, -ENOMEM, or -EBADMSG with the readable keys loaded. */
int mls_keys_load(struct mls_keys *keys, struct mls_store *store, struct mls_disk *disk);

/* The key with this id, or NULL if there is none. */
static inline struct mls_data_key *
mls_keys_get(const struct mls_keys *keys, uint32_t id)
{
	return id < MLS_KEY_IDS(MLS_MAX_DATA_KEYS) && keys->table[id].serial ? &keys->table[id]
									     : NULL;
}

static inline bool
mls_keys_is_retiring(const struct mls_keys *keys, uint32_t id)
{
	return mls_keys_get(keys, id) && keys->table[id].retiring;
}

/* Whether the current key has encrypted its share. */
static inline bool
mls_keys_current_is_spent(const struct mls_keys *keys)
{
	uint32_t id = atomic_load_explicit(&keys->current, memory_order_relaxed);

	return atomic_load_explicit(&keys->table[id].leased, memory_order_relaxed) >
	       keys->key_blocks;
}

/* A block under the key has become valid; or has been freed, which fails if it had none. */
static inline void
mls_keys_add_block(struct mls_keys *keys, uint32_t id)
{
	keys->blocks[id]++;
}

static inline bool
mls_keys_remove_block(struct mls_keys *keys, uint32_t id)
{
	if (keys->blocks[id] == 0) {
		return false;
	}
	keys->blocks[id]--;
	return true;
}

/* Takes the counts from an audit of the index. */
static inline void
mls_keys_set_blocks(struct mls_keys *keys, const uint64_t *blocks)
{
	memcpy(keys->blocks, blocks, keys->id_end * sizeof(*blocks));
}

static inline void
mls_keys_set_limit(struct mls_keys *keys, uint32_t limit)
{
	keys->limit = limit;
}

bool mls_keys_log_is_full(const struct mls_keys *keys);

/* These two wait, under the volume's lock. After a failure nothing more may be committed. */

/* Writes the keys that are in use to `fresh`, an empty log, which takes the old one's place. */
int mls_keys_rewrite(struct mls_keys *keys, struct mls_disk *disk, struct mls_log *fresh);

/* Makes and logs a new current key. The one before stays pinned. -ENOSPC if no id is free. */
int mls_keys_add(struct mls_keys *keys, struct mls_disk *disk, uint32_t generation,
		 enum mls_data_cipher cipher);

/* No write under any key but the current one is on its way any more. */
void mls_keys_unpin_earlier(struct mls_keys *keys);

/* Wipes a key if no block needs it and it is not pinned; and does so for all. */
void mls_keys_drop_if_idle(struct mls_keys *keys, uint32_t id);
void mls_keys_drop_idle(struct mls_keys *keys);

/* Marks as retiring the keys of earlier generations; and the half that have the fewest blocks. */
void mls_keys_retire_older(struct mls_keys *keys, uint32_t generation);
void mls_keys_retire_least_used(struct mls_keys *keys);
uint64_t mls_keys_retiring_blocks(const struct mls_keys *keys);
bool mls_keys_has_cipher(const struct mls_keys *keys, enum mls_data_cipher cipher);
bool mls_keys_has_older(const struct mls_keys *keys, uint32_t generation);

void mls_keys_encode_note(const struct mls_keys *keys, struct mls_encoder *note);
int mls_keys_decode_note(struct mls_keys *keys, const uint8_t *bytes, size_t len);

/* Counts blocks during replay, when a key may be gone already. False if the id is out of range. */
bool mls_keys_replay(struct mls_keys *keys, uint32_t id, int64_t blocks);

#endif
