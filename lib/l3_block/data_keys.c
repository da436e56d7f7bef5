/* SPDX-License-Identifier: BSD-3-Clause */

/* Changing the data keys of a volume that serves. */

#include "l3_block/order/intake.h"
#include "l3_block/parts.h"

int
mls_blocks_rewrite_keys(struct mls_blocks *blocks)
{
	struct mls_log *fresh;
	int rc = mls_index_await_log(&blocks->common.index, MLS_BUCKET_KEYS, 2,
				     mls_keys_log_bytes(blocks->keys.limit), 0, &fresh);

	if (rc == 0) {
		mls_mutex_lock(&blocks->common.lock);
		rc = mls_keys_rewrite(&blocks->keys, blocks->common.disk, fresh);
		mls_mutex_unlock(&blocks->common.lock);
		mls_log_put(fresh);
	}
	return rc;
}

int
mls_blocks_prepare_key(struct mls_blocks *blocks)
{
	if (blocks->keys.count >= MLS_KEY_IDS(blocks->keys.limit)) {
		return -ENOSPC;
	}
	return mls_keys_log_is_full(&blocks->keys) ? mls_blocks_rewrite_keys(blocks) : 0;
}

int
mls_blocks_new_key(struct mls_blocks *blocks, uint32_t generation, enum mls_data_cipher cipher)
{
	int rc;

	assert(mls_mutex_is_held(&blocks->common.lock));
	rc = mls_keys_add(&blocks->keys, blocks->common.disk, generation, cipher);
	return rc != 0 ? mls_fail(&blocks->common, rc, "making a data key") : 0;
}

void
mls_blocks_unpin_keys(struct mls_blocks *blocks)
{
	/* First no core encrypts under an earlier key; then no block under one is in the buffer. */
	mls_grace_wait(&blocks->common.writes);
	if (mls_order_drain(&blocks->order) != 0) {
		return;
	}
	mls_keys_unpin_earlier(&blocks->keys);
	if (!mls_is_rebuilding(&blocks->maintenance)) {
		mls_keys_drop_idle(&blocks->keys);
	}
}

int
mls_blocks_replace_key(struct mls_blocks *blocks, uint32_t generation, enum mls_data_cipher cipher)
{
	int rc = mls_blocks_prepare_key(blocks);

	if (rc == 0) {
		mls_mutex_lock(&blocks->common.lock);
		rc = mls_blocks_new_key(blocks, generation, cipher);
		mls_mutex_unlock(&blocks->common.lock);
	}
	if (rc == 0) {
		mls_blocks_unpin_keys(blocks);
	}
	return rc;
}

struct mls_key_count
mls_blocks_count_keys(const struct mls_blocks *blocks)
{
	const struct mls_keys *keys = &blocks->keys;

	return (struct mls_key_count){keys->count, keys->limit, mls_keys_current_is_spent(keys),
				      keys->table[keys->current].leased > keys->key_blocks / 4 * 7};
}

uint64_t
mls_blocks_under_retiring_keys(const struct mls_blocks *blocks)
{
	return mls_keys_retiring_blocks(&blocks->keys);
}

bool
mls_blocks_has_keys_for(const struct mls_blocks *blocks, enum mls_data_cipher cipher)
{
	return mls_keys_has_cipher(&blocks->keys, cipher);
}

bool
mls_blocks_has_older_keys(const struct mls_blocks *blocks, uint32_t generation)
{
	return mls_keys_has_older(&blocks->keys, generation);
}

void
mls_blocks_retire_older_keys(struct mls_blocks *blocks, uint32_t generation)
{
	mls_keys_retire_older(&blocks->keys, generation);
}

void
mls_blocks_retire_least_used_keys(struct mls_blocks *blocks)
{
	mls_keys_retire_least_used(&blocks->keys);
}
