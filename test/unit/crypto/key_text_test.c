/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <CUnit/Basic.h>

#include "mls/key.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define HEX_HEAD "fbffbf030405060708090a0b0c0d0e0f"
#define HEX_TAIL "101112131415161718191a1b1c1d1e1f"
#define HEX HEX_HEAD HEX_TAIL
#define BASE64_BODY "AwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh"

static const uint8_t KEY[MLS_KEY_SIZE] = {
	0xfb, 0xff, 0xbf, 3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
	16,   17,   18,	  19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
};

static const char *const SPELLINGS[] = {
	HEX,
	HEX "\n",
	HEX "\r\n\r\n",
	" \t" HEX " \r",
	"0x" HEX,
	HEX_HEAD "\n" HEX_TAIL "\n",
	"FBFFBF030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F",
	"fb:ff:bf:03:04:05:06:07:08:09:0a:0b:0c:0d:0e:0f:\n    " HEX_TAIL,
	"+/+/" BASE64_BODY "8=",
	"+/+/" BASE64_BODY "8=\r\n",
	"+/+/\n" BASE64_BODY "8",
	"-_-_" BASE64_BODY "8",
	"-_-_" BASE64_BODY "8=",
};

static struct mls_key g_key;
static struct mls_error g_error;

/* From an allocation of the exact size, so that the sanitiser sees a read past the end. */
static int
parse(const void *data, size_t len)
{
	void *copy = len > 0 ? memcpy(malloc(len), data, len) : NULL;
	int rc = mls_key_parse(&g_key, "disk0", copy, len, &g_error);

	free(copy);
	return rc;
}

static bool
gives(const void *expected, const void *data, size_t len)
{
	return parse(data, len) == 0 && memcmp(g_key.bytes, expected, MLS_KEY_SIZE) == 0;
}

static bool
is_refused(const void *data, size_t len)
{
	static const uint8_t zeroes[MLS_KEY_SIZE];

	return parse(data, len) == -EINVAL && strstr(g_error.message, "key \"disk0\"") != NULL &&
	       strstr(g_error.message, "mlsctl keygen") != NULL &&
	       memcmp(g_key.bytes, zeroes, sizeof(zeroes)) == 0;
}

static void
every_spelling_gives_the_same_key(void)
{
	char text[256];

	for (size_t i = 0; i < COUNT(SPELLINGS); i++) {
		CU_ASSERT(gives(KEY, SPELLINGS[i], strlen(SPELLINGS[i])));
		CU_ASSERT(gives(KEY, SPELLINGS[i], strlen(SPELLINGS[i]) + 1));
		snprintf(text, sizeof(text), "\xef\xbb\xbf%s\xc2\xa0\xe2\x80\x8b", SPELLINGS[i]);
		CU_ASSERT(gives(KEY, text, strlen(text)));
	}
}

static void
utf16_of_either_order_gives_the_same_key(void)
{
	for (size_t i = 0; i < COUNT(SPELLINGS) * 2; i++) {
		const char *spelling = SPELLINGS[i / 2];
		size_t low = i % 2, len = 2 * strlen(spelling);
		uint8_t text[512] = {0xfe, 0xfe};

		text[low] = 0xff;
		for (size_t at = 0; spelling[at] != '\0'; at++) {
			text[2 + 2 * at + low] = (uint8_t)spelling[at];
		}
		CU_ASSERT(gives(KEY, text, len + 2));
		CU_ASSERT(gives(KEY, text + 2, len));
	}
}

static void
raw_bytes_are_taken_as_they_are(void)
{
	static const char *const starts[] = {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff", " \r\n"};
	const char *token = "Zq3vN8xWk1LpT6yHb9RmC2sJd7GfA4uE";
	uint8_t raw[MLS_KEY_SIZE];

	for (size_t i = 0; i < COUNT(starts); i++) {
		memcpy(raw, KEY, sizeof(raw));
		memcpy(raw, starts[i], strlen(starts[i]));
		raw[MLS_KEY_SIZE - 1] = '\n';
		CU_ASSERT(gives(raw, raw, sizeof(raw)));
	}
	memset(raw, 0, sizeof(raw));
	CU_ASSERT(gives(raw, raw, sizeof(raw)));
	CU_ASSERT(gives(token, token, MLS_KEY_SIZE));
}

static void
short_text_of_32_bytes_is_not_a_raw_key(void)
{
	static const char texts[][MLS_KEY_SIZE + 1] = {
		HEX_HEAD,
		"correct horse battery staple 123",
		"Zq3vN8xWk1LpT6yHb9RmC2sJd7GfA4u\n",
		"\xef\xbb\xbfZq3vN8xWk1LpT6yHb9RmC2sJd7GfA",
		"AwQFBgcICQoLDA0ODxAREhMUFRYXGBk=",
		"\xff\xfes\0e\0c\0r\0e\0t\0p\0a\0s\0s\0w\0o\0r\0d\0!\0",
	};

	for (size_t i = 0; i < COUNT(texts); i++) {
		CU_ASSERT(is_refused(texts[i], MLS_KEY_SIZE));
	}
}

static void
anything_else_is_refused_and_not_quoted(void)
{
	static const char *const texts[] = {
		"",
		"\r\n",
		HEX "0",
		HEX HEX,
		HEX "\n" HEX "\n",
		"key=" HEX,
		"\"" HEX "\"",
		HEX "\xc3",
		HEX "\xe2\x80",
		HEX_HEAD "\xc3\xa9" HEX_TAIL,
		HEX_HEAD "10111213140",
		"+/+/" BASE64_BODY "9=",
		"+/+/" BASE64_BODY "8==",
		"+/+/" BASE64_BODY "8A",
		"+/+/" BASE64_BODY "=",
	};
	uint8_t raw[MLS_KEY_SIZE + 1] = {[MLS_KEY_SIZE] = '\n'};

	for (size_t i = 0; i < COUNT(texts); i++) {
		CU_ASSERT(is_refused(texts[i], strlen(texts[i])));
		CU_ASSERT(!strstr(g_error.message, "0405") && !strstr(g_error.message, "AwQF"));
	}
	for (size_t len = 0; len < strlen(HEX); len++) {
		CU_ASSERT(is_refused(HEX, len));
	}
	CU_ASSERT(is_refused(HEX_HEAD "\0" HEX_TAIL, strlen(HEX) + 1));
	memcpy(raw, KEY, sizeof(KEY));
	CU_ASSERT(is_refused(raw, MLS_KEY_SIZE - 1));
	CU_ASSERT(is_refused(raw, MLS_KEY_SIZE + 1));
}

static void
the_limit_of_size_is_exact(void)
{
	char text[MLS_KEY_TEXT_MAX + 2];

	snprintf(text, sizeof(text), "%-*s", MLS_KEY_TEXT_MAX + 1, HEX);
	CU_ASSERT(gives(KEY, text, MLS_KEY_TEXT_MAX));
	CU_ASSERT(is_refused(text, MLS_KEY_TEXT_MAX + 1));
	memset(text, 'a', sizeof(text));
	CU_ASSERT(is_refused(text, MLS_KEY_TEXT_MAX));
}

static void
a_long_name_is_cut_between_characters(void)
{
	char name[MLS_KEY_NAME_SIZE + 8];

	snprintf(name, sizeof(name), "%*s\xc3\xa9", MLS_KEY_NAME_SIZE - 2, "n");
	CU_ASSERT_EQUAL(mls_key_parse(&g_key, name, KEY, sizeof(KEY), NULL), 0);
	CU_ASSERT_EQUAL(strlen(g_key.name), MLS_KEY_NAME_SIZE - 2);
}

int
main(void)
{
	CU_pSuite suite;
	unsigned failures;

	CU_initialize_registry();
	suite = CU_add_suite("key_text", NULL, NULL);
	CU_ADD_TEST(suite, every_spelling_gives_the_same_key);
	CU_ADD_TEST(suite, utf16_of_either_order_gives_the_same_key);
	CU_ADD_TEST(suite, raw_bytes_are_taken_as_they_are);
	CU_ADD_TEST(suite, short_text_of_32_bytes_is_not_a_raw_key);
	CU_ADD_TEST(suite, anything_else_is_refused_and_not_quoted);
	CU_ADD_TEST(suite, the_limit_of_size_is_exact);
	CU_ADD_TEST(suite, a_long_name_is_cut_between_characters);
	CU_basic_run_tests();
	failures = CU_get_number_of_failures();
	CU_cleanup_registry();
	return failures != 0;
}
