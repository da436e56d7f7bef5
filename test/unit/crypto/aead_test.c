/* SPDX-License-Identifier: BSD-3-Clause */

/* The cipher, the key derivation and the digests, against published answers and OpenSSL. */

#include "crypto/derive.h"
#include "unit/base/rig.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

static struct mls_aead g_aead;

static void
check_hex(const uint8_t *bytes, const char *hex)
{
	uint8_t expected[64];
	size_t len;

	CHECK(OPENSSL_hexstr2buf_ex(expected, sizeof(expected), &len, hex, '\0'));
	CHECK_SAME(bytes, expected, len);
}

/* Test cases 13 and 14 of McGrew and Viega's specification of GCM. */
static void
the_cipher_gives_the_published_answers(void)
{
	static const uint8_t zeroes[MLS_KEY_SIZE];
	uint8_t tag[MLS_TAG_SIZE];
	uint8_t sealed[16];

	CHECK(mls_aead_supported());
	mls_aead_init(&g_aead, zeroes);
	mls_aead_seal(&g_aead, &mls_aead_single_use, sealed, zeroes, 0, tag);
	check_hex(tag, "530f8afbc74536b9a963b4f1c4cb738b");
	mls_aead_seal(&g_aead, &mls_aead_single_use, sealed, zeroes, 16, tag);
	check_hex(sealed, "cea7403d4d606b6e074ec5d3baf39d18");
	check_hex(tag, "d0d1c8a799996bf0265b98b5d48ab919");
}

struct message {
	uint8_t key[MLS_KEY_SIZE];
	uint8_t nonce[MLS_NONCE_SIZE];
	uint8_t associated[28];
	uint8_t tag[MLS_TAG_SIZE];
	uint8_t text[MLS_BLOCK_SIZE];
};

static void
seal_with_openssl(struct message *message, int associated_len, int len)
{
	EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
	int written;

	CHECK(EVP_EncryptInit_ex(ctx, EVP_aes_256_gcm(), NULL, message->key, message->nonce));
	CHECK(EVP_EncryptUpdate(ctx, NULL, &written, message->associated, associated_len));
	CHECK(EVP_EncryptUpdate(ctx, message->text, &written, message->text, len));
	CHECK(EVP_EncryptFinal_ex(ctx, message->text + len, &written));
	CHECK(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_GCM_GET_TAG, MLS_TAG_SIZE, message->tag));
	EVP_CIPHER_CTX_free(ctx);
}

static void
the_cipher_agrees_with_openssl_at_every_length(void)
{
	for (size_t len = 0; len <= MLS_BLOCK_SIZE; len++) {
		struct message plain, ours, theirs;
		struct mls_aead_binding binding = {plain.nonce, plain.associated, len % 29};

		sim_fill(&g_rig.rng, &plain, sizeof(plain));
		ours = theirs = plain;
		seal_with_openssl(&theirs, binding.associated_len, len);
		mls_aead_init(&g_aead, plain.key);
		mls_aead_seal(&g_aead, &binding, ours.text, ours.text, len, ours.tag);
		CHECK_SAME(&ours, &theirs, sizeof(ours));
		CHECK(mls_aead_open(&g_aead, &binding, ours.text, theirs.text, len, theirs.tag));
		CHECK_SAME(ours.text, plain.text, sizeof(plain.text));
	}
}

static void
any_changed_byte_is_refused_and_yields_nothing(void)
{
	struct message message;
	struct mls_aead_binding binding = {message.nonce, message.associated, 28};
	uint8_t out[MLS_BLOCK_SIZE];

	sim_fill(&g_rig.rng, &message, sizeof(message));
	seal_with_openssl(&message, 28, MLS_BLOCK_SIZE);
	for (size_t i = 0; i < sizeof(message); i++) {
		((uint8_t *)&message)[i] ^= 1 << i % 8;
		mls_aead_init(&g_aead, message.key);
		CHECK(!mls_aead_open(&g_aead, &binding, out, message.text, sizeof(out),
				     message.tag));
		CHECK(mls_is_zero(out, sizeof(out)));
		((uint8_t *)&message)[i] ^= 1 << i % 8;
	}
}

/* RFC 5869 for one block of output is two HMACs. */
static void
a_derived_key_is_hkdf_of_label_and_context(void)
{
	static const uint8_t info[] = "label\0context\1";
	uint8_t secret[MLS_KEY_SIZE], uuid[MLS_UUID_SIZE];
	uint8_t extracted[32], expected[32], key[MLS_KEY_SIZE];

	sim_fill(&g_rig.rng, secret, sizeof(secret));
	sim_fill(&g_rig.rng, uuid, sizeof(uuid));
	CHECK(HMAC(EVP_sha256(), uuid, sizeof(uuid), secret, sizeof(secret), extracted, NULL));
	CHECK(HMAC(EVP_sha256(), extracted, 32, info, sizeof(info) - 1, expected, NULL));
	CHECK_OK(mls_derive(key, secret, uuid, "label", "context", 7));
	CHECK_SAME(key, expected, sizeof(key));
	CHECK_OK(mls_derive(key, secret, uuid, "labelc", "ontext", 6));
	CHECK(!mls_same_secret(key, expected, sizeof(key)));
}

/* The first of BLAKE3's own test vectors. */
static void
the_digests_give_the_published_answers(void)
{
	uint8_t digest[MLS_DIGEST_SIZE];

	mls_digest(digest, "", 0);
	check_hex(digest, "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262");
	mls_digest_keyed(digest, (const uint8_t *)"whats the Elvish word for friend", "", 0);
	check_hex(digest, "92b2b75604ed3c761f9d6f62392c8a9227ad0ea3f09573e783f1498a4ed60d26");
}

int
main(void)
{
	static const struct rig_test tests[] = {
		TEST(the_cipher_gives_the_published_answers),
		TEST(the_cipher_agrees_with_openssl_at_every_length),
		TEST(any_changed_byte_is_refused_and_yields_nothing),
		TEST(a_derived_key_is_hkdf_of_label_and_context),
		TEST(the_digests_give_the_published_answers),
	};

	return rig_run("aead", tests, MLS_COUNT_OF(tests));
}
