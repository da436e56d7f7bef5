/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AEGIS against published answers, and libaegis against what aegis.h says of it. A volume moves
 * between processors, so each test goes through every code path of libaegis that this one can run.
 */

#include "crypto/aegis.h"

#include <aegis.h>
#include <openssl/crypto.h>
#include <ucontext.h>

#include "support/cipher_paths.h"
#include "support/watch.h"
#include "unit/base/rig.h"

#define STACK_BYTES (64u * 1024)

static const struct aegis_path g_picked = {aegis128x2_encrypt_detached,
					   aegis128x2_decrypt_detached};
DECLARE_AEGIS_PATH(aegis128x2_soft);
DECLARE_AEGIS_PATH(aegis128x2_aesni);
DECLARE_AEGIS_PATH(aegis128x2_avx2);

static const struct aegis_path *g_path = &g_picked;
/* Where libaegis was last told to read ciphertext. */
static const void *g_opened;

static bool
has_avx(void)
{
#ifdef MLS_BUNDLED_AEGIS
	if (g_path == &aegis128x2_soft) {
		return false;
	}
#endif
	return __builtin_cpu_supports("avx");
}

/* Our wrapper, on a processor where libaegis would pick g_path. */
#define aegis128x2_encrypt_detached g_path->encrypt
#define aegis128x2_decrypt_detached(out, in, ...) g_path->decrypt(out, g_opened = (in), __VA_ARGS__)
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define __builtin_cpu_supports(feature) has_avx()
#include "crypto/aegis.c" // NOLINT(bugprone-suspicious-include)
#undef __builtin_cpu_supports

static struct message {
	uint8_t key[MLS_AEGIS_KEY_SIZE];
	uint8_t nonce[MLS_AEGIS_NONCE_SIZE];
	uint8_t associated[24];
	uint8_t tag[MLS_TAG_SIZE];
	uint8_t sealed[MLS_BLOCK_SIZE];
} g_m;
static const struct mls_aead_binding g_binding = {g_m.nonce, g_m.associated,
						  sizeof(g_m.associated)};
static uint8_t g_plain[MLS_BLOCK_SIZE], g_out[MLS_BLOCK_SIZE], g_tag[MLS_TAG_SIZE];
static _Alignas(MLS_BLOCK_SIZE) uint8_t g_exposed[MLS_BLOCK_SIZE];
static struct seen {
	unsigned loads, stores, wrong_bytes;
	size_t load_width;
} g_seen;

static void
new_message(void)
{
	sim_fill(&g_rig.rng, &g_m, sizeof(g_m));
	sim_fill(&g_rig.rng, g_plain, sizeof(g_plain));
	mls_aegis_seal(g_m.key, &g_binding, g_m.sealed, g_plain, MLS_BLOCK_SIZE, g_m.tag);
}

static void
on_each_path(void (*check)(void))
{
	const struct aegis_path *const paths[] = {
#ifdef MLS_BUNDLED_AEGIS
		&aegis128x2_soft,
		__builtin_cpu_supports("avx") ? &aegis128x2_aesni : NULL,
		has_vaes_on_avx2() ? &aegis128x2_avx2 : NULL,
#endif
		&g_picked,
	};

	for (size_t i = 0; i < MLS_COUNT_OF(paths); i++) {
		if (paths[i]) {
			new_message();
			g_path = paths[i];
			check();
			g_path = &g_picked;
		}
	}
}

static int
encrypt_to(uint8_t *sealed)
{
	return g_path->encrypt(sealed, g_tag, MLS_TAG_SIZE, g_plain, MLS_BLOCK_SIZE, g_m.associated,
			       sizeof(g_m.associated), g_m.nonce, g_m.key);
}

static int
decrypt_from(const uint8_t *sealed)
{
	return g_path->decrypt(g_out, sealed, MLS_BLOCK_SIZE, g_m.tag, MLS_TAG_SIZE, g_m.associated,
			       sizeof(g_m.associated), g_m.nonce, g_m.key);
}

static void
check_hex(const uint8_t *bytes, const char *hex)
{
	uint8_t expected[128];
	size_t len;

	CHECK(OPENSSL_hexstr2buf_ex(expected, sizeof(expected), &len, hex, '\0'));
	CHECK_SAME(bytes, expected, len);
}

/* The two test vectors for AEGIS-128X2 in RFC 10032. */
static void
aegis_gives_the_published_answers(void)
{
	static const uint8_t associated[] = {1, 2, 3, 4, 1, 2, 3, 4};
	struct mls_aead_binding binding = {g_m.nonce, associated, 0};
	const size_t len = 120;

	for (size_t i = 0; i < MLS_AEGIS_KEY_SIZE; i++) {
		g_m.key[i] = i;
		g_m.nonce[i] = 0x10 + i;
	}
	for (size_t i = 0; i < len; i++) {
		g_plain[i] = 4 + i % 4;
	}
	CHECK(mls_aegis_available());
	mls_aegis_seal(g_m.key, &binding, g_m.sealed, g_plain, 0, g_tag);
	check_hex(g_tag, "63117dc57756e402819a82e13eca8379");

	binding.associated_len = sizeof(associated);
	mls_aegis_seal(g_m.key, &binding, g_m.sealed, g_plain, len, g_tag);
	check_hex(g_m.sealed, "5795544301997f93621b278809d6331b3bfa6f18e90db12c4aa35965b5e98c5f"
			      "c6fb4e54bcb6111842c20637252eff747cb3a8f85b37de80919a589fe0f24872"
			      "bc926360696739e05520647e390989e1eb5fd42f99678a0276a498f8c454761c"
			      "9d6aacb647ad56be62b29c22cd4b5761b38f43d5a5ee062f");
	check_hex(g_tag, "1aebc200804f405cab637f2adebb6d77");
	CHECK(mls_aegis_open(g_m.key, &binding, g_m.sealed, g_m.sealed, len, g_tag));
	CHECK_SAME(g_m.sealed, g_plain, len);
}

static void
any_changed_byte_is_refused_and_yields_nothing(void)
{
	new_message();
	for (size_t i = 0; i < sizeof(g_m); i++) {
		((uint8_t *)&g_m)[i] ^= 1 << i % 8;
		CHECK(!mls_aegis_open(g_m.key, &g_binding, g_out, g_m.sealed, sizeof(g_out),
				      g_m.tag));
		CHECK(mls_is_zero(g_out, sizeof(g_out)));
		((uint8_t *)&g_m)[i] ^= 1 << i % 8;
	}
}

/* Takes away whatever was stored, which must be final ciphertext. */
static void
after_sealing_access(void *arg, size_t offset, bool store)
{
	g_seen.loads += !store;
	for (size_t at = 0; at < MLS_BLOCK_SIZE; at++) {
		g_seen.wrong_bytes += g_exposed[at] != 0 && g_exposed[at] != g_m.sealed[at];
		g_out[at] |= g_exposed[at];
		g_exposed[at] = 0;
	}
}

static void
after_opening_access(void *arg, size_t offset, bool store)
{
	g_seen.loads += !store;
	g_seen.stores += store;
	memset(g_exposed + offset, 0, g_seen.load_width);
}

static void
open_watched(size_t load_width)
{
	int status;

	g_seen = (struct seen){.load_width = load_width};
	memcpy(g_exposed, g_m.sealed, MLS_BLOCK_SIZE);
	memset(g_out, 0, MLS_BLOCK_SIZE);
	sim_watch(g_exposed, MLS_BLOCK_SIZE, after_opening_access, NULL);
	status = decrypt_from(g_exposed);
	sim_watch_end();
	CHECK_OK(status);
	CHECK_EQ(g_seen.stores, 0);
	CHECK_SAME(g_out, g_plain, MLS_BLOCK_SIZE);
}

static void
check_accesses(void)
{
	g_seen = (struct seen){0};
	memset(g_exposed, 0, MLS_BLOCK_SIZE);
	memset(g_out, 0, MLS_BLOCK_SIZE);
	sim_watch(g_exposed, MLS_BLOCK_SIZE, after_sealing_access, NULL);
	encrypt_to(g_exposed);
	sim_watch_end();
	CHECK_EQ(g_seen.loads, 0);
	CHECK_EQ(g_seen.wrong_bytes, 0);
	CHECK_SAME(g_out, g_m.sealed, MLS_BLOCK_SIZE);
	CHECK_SAME(g_tag, g_m.tag, MLS_TAG_SIZE);

	if (!has_avx()) {
		memcpy(g_exposed, g_m.sealed, MLS_BLOCK_SIZE);
		CHECK(mls_aegis_open(g_m.key, &g_binding, g_out, g_exposed, MLS_BLOCK_SIZE,
				     g_m.tag));
		CHECK(g_opened == g_out);
		CHECK_SAME(g_out, g_plain, MLS_BLOCK_SIZE);
		return;
	}
	/*
	 * The first run finds how wide a load is. The second destroys each as soon as it is made.
	 */
	open_watched(0);
	open_watched(MLS_BLOCK_SIZE / g_seen.loads);
	CHECK(mls_is_zero(g_exposed, MLS_BLOCK_SIZE));
}

static void
every_path_gives_the_same_bytes_and_touches_ciphertext_once(void)
{
	on_each_path(check_accesses);
}

/* Runs a function on a stack of zeroes, and returns that stack. */
static const uint8_t *
stack_after(void (*run)(void))
{
	static _Alignas(64) uint8_t stack[STACK_BYTES];
	static ucontext_t here, there;

	explicit_bzero(stack, sizeof(stack));
	CHECK_OK(getcontext(&there));
	there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	there.uc_link = &here;
	makecontext(&there, run, 0);
	CHECK_OK(swapcontext(&here, &there));
	return stack;
}

static void
use_the_path(void)
{
	encrypt_to(g_out);
	decrypt_from(g_m.sealed);
}

static void
seal_a_block(void)
{
	mls_aegis_seal(g_m.key, &g_binding, g_out, g_plain, MLS_BLOCK_SIZE, g_tag);
}

static void
open_a_block(void)
{
	mls_aegis_open(g_m.key, &g_binding, g_out, g_m.sealed, MLS_BLOCK_SIZE, g_m.tag);
}

/* Whether the stack is the same after a call, whatever the key and the data. */
static bool
leaves_no_trace(void (*run)(void))
{
	static uint8_t first[STACK_BYTES];

	new_message();
	memcpy(first, stack_after(run), STACK_BYTES);
	new_message();
	return memcmp(first, stack_after(run), STACK_BYTES) == 0;
}

static void
check_stack(void)
{
	const size_t depth = has_avx() ? MLS_AEGIS_STACK_BYTES : MLS_AEGIS_SOFTWARE_STACK_BYTES;

	CHECK(mls_is_zero(stack_after(use_the_path), STACK_BYTES - depth));
	CHECK(leaves_no_trace(seal_a_block));
	CHECK(leaves_no_trace(open_a_block));
}

static void
nothing_of_the_key_stays_on_the_stack(void)
{
	on_each_path(check_stack);
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(aegis_gives_the_published_answers),
		TEST(any_changed_byte_is_refused_and_yields_nothing),
		TEST(every_path_gives_the_same_bytes_and_touches_ciphertext_once),
		TEST(nothing_of_the_key_stays_on_the_stack),
	};

	return rig_run("aegis", tests, MLS_COUNT_OF(tests));
}
