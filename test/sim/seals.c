/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/seals.h"

#include <stdlib.h>

#include "crypto/aegis.h"
#include "sim/meddler.h"
#include "sim/tally.h"
#include "support/fail.h"
#include "support/rng.h"

/* Fingerprints of 64 bits, in open addressing. 0 is a free slot. */
struct set {
	uint64_t *slots;
	size_t room;
	size_t count;
};

__typeof__(mls_aead_seal) __real_mls_aead_seal, __wrap_mls_aead_seal;
__typeof__(mls_aead_open) __real_mls_aead_open, __wrap_mls_aead_open;
__typeof__(mls_aegis_seal) __real_mls_aegis_seal, __wrap_mls_aegis_seal;
__typeof__(mls_aegis_open) __real_mls_aegis_open, __wrap_mls_aegis_open;

static struct set g_pairs, g_keys, g_old_keys;
static bool g_forbid_sealing, g_forbid_opening;

static uint64_t *
slot_for(const struct set *set, uint64_t print)
{
	size_t at = (print >> 1) & (set->room - 1);

	while (set->slots[at] != 0 && set->slots[at] != print) {
		at = (at + 1) & (set->room - 1);
	}
	return &set->slots[at];
}

static bool
contains(const struct set *set, uint64_t print)
{
	return set->count > 0 && *slot_for(set, print) == print;
}

static void
copy_into(struct set *to, const struct set *from, size_t room)
{
	*to = (struct set){sim_alloc(room * sizeof(uint64_t)), room, from->count};
	for (size_t i = 0; i < from->room; i++) {
		if (from->slots[i] != 0) {
			*slot_for(to, from->slots[i]) = from->slots[i];
		}
	}
}

/* Returns whether the fingerprint is new. */
static bool
insert(struct set *set, uint64_t print)
{
	if (contains(set, print)) {
		return false;
	}
	if (2 * set->count >= set->room) {
		struct set small = *set;

		copy_into(set, &small, SIM_MAX(4 * small.room, 1024));
		free(small.slots);
	}
	*slot_for(set, print) = print;
	set->count++;
	return true;
}

static void
clear(struct set *set)
{
	free(set->slots);
	*set = (struct set){0};
}

static uint64_t
fingerprint(uint64_t print, const uint8_t *bytes, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, bytes + at, sizeof(word));
		print = sim_mix(print + word + 1);
	}
	return print | 1;
}

/* The schedule of AES-256 starts with the key itself. */
static uint64_t
key_print(const struct mls_aead *aead)
{
	return fingerprint(0, aead->key.expanded_keys, MLS_KEY_SIZE);
}

static void
note_sealing(uint64_t key, const uint8_t *nonce, size_t nonce_size, size_t len)
{
	SIM_REQUIRE(insert(&g_pairs, fingerprint(key, nonce, nonce_size)),
		    "a (key, nonce) pair is used again, for %zu bytes", len);
	SIM_REQUIRE(!g_forbid_sealing || !contains(&g_old_keys, key),
		    "%zu bytes are sealed under a key from before the rekey", len);
	insert(&g_keys, key);
	g_tally.seals++;
}

static void
note_opening(uint64_t key, size_t len)
{
	SIM_REQUIRE(!g_forbid_opening || !contains(&g_old_keys, key),
		    "the volume still has a key from before the rekey, for %zu bytes", len);
}

void
__wrap_mls_aead_seal(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		     const void *in, size_t len, uint8_t *tag)
{
	meddler_before_cipher(binding, in, out, len, true);
	note_sealing(key_print(aead), binding->nonce, MLS_NONCE_SIZE, len);
	__real_mls_aead_seal(aead, binding, out, in, len, tag);
	meddler_after_cipher();
}

bool
__wrap_mls_aead_open(struct mls_aead *aead, const struct mls_aead_binding *binding, void *out,
		     const void *in, size_t len, const uint8_t *tag)
{
	bool opened;

	note_opening(key_print(aead), len);
	meddler_before_cipher(binding, out, in, len, false);
	opened = __real_mls_aead_open(aead, binding, out, in, len, tag);
	meddler_after_cipher();
	return opened;
}

void
__wrap_mls_aegis_seal(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
		      const void *in, size_t len, uint8_t *tag)
{
	meddler_before_cipher(binding, in, out, len, true);
	note_sealing(fingerprint(0, key, MLS_AEGIS_KEY_SIZE), binding->nonce, MLS_AEGIS_NONCE_SIZE,
		     len);
	__real_mls_aegis_seal(key, binding, out, in, len, tag);
	meddler_after_cipher();
}

bool
__wrap_mls_aegis_open(const uint8_t *key, const struct mls_aead_binding *binding, void *out,
		      const void *in, size_t len, const uint8_t *tag)
{
	bool opened;

	note_opening(fingerprint(0, key, MLS_AEGIS_KEY_SIZE), len);
	meddler_before_cipher(binding, out, in, len, false);
	opened = __real_mls_aegis_open(key, binding, out, in, len, tag);
	meddler_after_cipher();
	return opened;
}

void
seals_reset(void)
{
	clear(&g_pairs);
	clear(&g_keys);
	clear(&g_old_keys);
	seals_forbid_old_keys(false, false);
}

void
seals_age_keys(void)
{
	clear(&g_old_keys);
	copy_into(&g_old_keys, &g_keys, g_keys.room);
}

void
seals_forbid_old_keys(bool sealing, bool opening)
{
	g_forbid_sealing = sealing;
	g_forbid_opening = opening;
}
