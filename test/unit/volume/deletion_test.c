/* SPDX-License-Identifier: BSD-3-Clause */

/* Secure deletion, against one who has kept every block ever written and seizes the last key. */

#include "l0_journal/block.h"
#include "unit/base/rig.h"
#include "l3_block/parts.h"
#include "volume/volume.h"

#define BLOCKS 40u

static struct sim_volume g_v;
static struct mls_encoder g_written;

static void
keep(void *arg, const struct mls_device_request *request)
{
	if (request->op == MLS_DEVICE_WRITE) {
		mls_encode_bytes(&g_written, request->buf, mls_bytes(request->count));
	}
}

/* A key may be split between two parts of a commit, and then one of them has half of it. */
static bool
journal_shows(const struct mls_header *header, const uint8_t *volume_key, const uint8_t *secret)
{
	const size_t half = MLS_KEY_SIZE / 2;
	static struct mls_journal journal;
	static struct mls_journal_block block;

	mls_journal_place(&journal, &header->geometry.journal, header->uuid, volume_key);
	for (size_t at = 0; at < g_written.len; at += MLS_BLOCK_SIZE) {
		if (mls_journal_open(&journal, g_written.data + at, &block) == 0 &&
		    (memmem(block.payload, block.used, secret, half) ||
		     memmem(block.payload, block.used, secret + half, half))) {
			return true;
		}
	}
	return false;
}

/* Whether any header that the key ever opened leads to the secret. */
static bool
leads_to(const struct mls_key *key, const uint8_t *secret)
{
	uint8_t volume_key[MLS_KEY_SIZE];
	static struct mls_header header;

	for (size_t at = 0; at < g_written.len; at += MLS_BLOCK_SIZE) {
		if (mls_header_decode(g_written.data + at, &header, NULL) == 0 &&
		    mls_slot_find(&header, key, volume_key) >= 0 &&
		    journal_shows(&header, volume_key, secret)) {
			return true;
		}
	}
	return false;
}

static void
copy_data_key(uint8_t *bytes)
{
	const struct mls_keys *keys = &g_v.volume->state.blocks->keys;

	/* So the log of keys is all tail, and the journal is the only way to them. */
	CHECK(keys->log->length < MLS_BLOCK_SIZE);
	memcpy(bytes, keys->table[keys->current].bytes, MLS_KEY_SIZE);
}

/* Unmaps some data, rekeys to the end so many times, and moves to a new key. */
static bool
is_deleted_after(unsigned rekeys)
{
	static const uint8_t data[BLOCKS * MLS_BLOCK_SIZE] = {1};
	const struct mls_key last = sim_key(1);
	uint8_t old_key[MLS_KEY_SIZE], new_key[MLS_KEY_SIZE];
	bool deleted;

	sim_volume_init(&g_v, sim_next(&g_rig.rng), SIM_TINY_BLOCKS, NULL);
	g_v.device.on_submit = keep;
	CHECK_OK(sim_volume_format(&g_v));
	CHECK_OK(sim_volume_write(&g_v, 0, data, sizeof(data)));
	CHECK_OK(sim_volume_flush(&g_v));
	copy_data_key(old_key);
	CHECK_OK(sim_volume_unmap(&g_v, 0, sizeof(data) / 2));

	for (unsigned i = 0; i < rekeys; i++) {
		mls_volume_rekey(g_v.volume, &g_v.key, 1, 0, sim_volume_call(&g_v));
		CHECK_OK(sim_volume_wait(&g_v));
		sim_run_for(&g_v.executor, 10 * SIM_SECOND);
		CHECK(!sim_volume_stats(&g_v).rekey_running);
	}
	mls_volume_add_key(g_v.volume, &last, sim_volume_call(&g_v));
	CHECK_OK(sim_volume_wait(&g_v));
	mls_volume_remove_key(g_v.volume, &g_v.key, NULL, sim_volume_call(&g_v));
	CHECK_OK(sim_volume_wait(&g_v));
	copy_data_key(new_key);
	sim_volume_fini(&g_v);

	CHECK(!g_written.failed && leads_to(&last, new_key));
	deleted = !leads_to(&last, old_key);
	mls_encoder_free(&g_written);
	return deleted;
}

static void
after_two_rekeys_no_block_ever_written_leads_to_a_deleted_key(void)
{
	CHECK(!is_deleted_after(1));
	CHECK(is_deleted_after(2));
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(after_two_rekeys_no_block_ever_written_leads_to_a_deleted_key),
	};

	return rig_run("deletion", tests, MLS_COUNT_OF(tests));
}
