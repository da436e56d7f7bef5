/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Turns a key file into a key. Text of a key is at least 43 bytes long, so a file of 32 bytes is
 * never taken for text, and no other is taken to be raw.
 *
 * A message tells the length and the kind of what was given, never a character of it.
 */

#include <errno.h>
#include <string.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "mls/key.h"

#define HEX_LENGTH ((size_t)2 * MLS_KEY_SIZE)
/* Without the one "=" that pads it. */
#define BASE64_LENGTH 43u

#define HEX_DIGITS "0123456789abcdefABCDEF"
/* Between hex digits: as OpenSSL prints them, and in a recovery key. */
#define SEPARATORS ":-"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"
/* The last digit carries two unused bits, and these are the digits that have both clear. */
#define BASE64_LAST_DIGITS "AEIMQUYcgkosw048"

#define NOT_TEXT UINT32_MAX

enum encoding {
	UTF8,
	UTF16_LE,
	UTF16_BE,
};

/* Everything that holds a copy of the key, in memory from mls_secret_alloc. */
struct key_text {
	/* The visible characters, with a final NUL. */
	char visible[MLS_KEY_TEXT_MAX + 1];
	size_t length;
	uint8_t decoded[MLS_KEY_SIZE + 1];
};

static enum encoding
detect_encoding(const uint8_t *data, size_t len)
{
	if (len < 2 || len % 2 != 0) {
		return UTF8;
	}
	if ((data[0] == 0xff && data[1] == 0xfe) || data[1] == 0) {
		return UTF16_LE;
	}
	if ((data[0] == 0xfe && data[1] == 0xff) || data[0] == 0) {
		return UTF16_BE;
	}
	return UTF8;
}

/* Takes one character. Those of four bytes can be no part of a key, and count as NOT_TEXT. */
static uint32_t
next_character(enum encoding encoding, const uint8_t **at, const uint8_t *end)
{
	const uint8_t *first = *at;
	uint32_t character;
	int following;

	if (encoding != UTF8) {
		*at += 2;
		return encoding == UTF16_LE ? first[0] | first[1] << 8 : first[0] << 8 | first[1];
	}
	*at += 1;
	if (*first < 0x80) {
		return *first;
	}
	following = *first >= 0xe0 ? 2 : 1;
	if (*first < 0xc2 || *first > 0xef || end - *at < following) {
		return NOT_TEXT;
	}
	for (character = *first & (0x3f >> following); following > 0; following--, *at += 1) {
		if ((**at & 0xc0) != 0x80) {
			return NOT_TEXT;
		}
		character = character << 6 | (**at & 0x3f);
	}
	return character;
}

/* With the no-break and zero-width spaces that come along from a web page, and the BOM. */
static bool
is_blank(uint32_t character)
{
	return character == ' ' || (character >= '\t' && character <= '\r') || character == 0xa0 ||
	       character == 0x200b || character == 0xfeff;
}

/* Returns false if the data is not ASCII and blanks. NULs may end it, as they end a C string. */
static bool
read_text(struct key_text *text, const uint8_t *data, size_t len)
{
	enum encoding encoding = detect_encoding(data, len);
	const uint8_t *end = data + len;
	bool ended = false;

	while (data < end) {
		uint32_t character = next_character(encoding, &data, end);

		if (character == 0 && len != MLS_KEY_SIZE) {
			ended = true;
		} else if (!ended && character > ' ' && character <= '~') {
			text->visible[text->length++] = (char)character;
		} else if (!is_blank(character)) {
			return false;
		}
	}
	return true;
}

static bool
is_hex(const struct key_text *text)
{
	return strspn(text->visible, HEX_DIGITS) == text->length;
}

/*
 * Whether 32 bytes of text are a pass phrase, a line, half a key in hex or a short key in base64.
 * Fewer than one random key in 10^13 looks like that.
 */
static bool
is_short_text(const struct key_text *text)
{
	return text->length < MLS_KEY_SIZE || is_hex(text) ||
	       text->visible[MLS_KEY_SIZE - 1] == '=';
}

static bool
decode_hex(struct key_text *text)
{
	const char *digits = text->visible;
	size_t len = 0;

	if (digits[0] == '0' && (digits[1] == 'x' || digits[1] == 'X')) {
		digits += 2;
	}
	if (strspn(digits, HEX_DIGITS SEPARATORS) != strlen(digits) ||
	    strlen(digits) < HEX_LENGTH) {
		return false;
	}
	for (; *digits != '\0' && len <= HEX_LENGTH; digits++) {
		if (strchr(SEPARATORS, *digits) == NULL) {
			uint8_t *byte = &text->decoded[len++ / 2];

			*byte = (uint8_t)(*byte << 4 | OPENSSL_hexchar2int((uint8_t)*digits));
		}
	}
	return len == HEX_LENGTH;
}

static bool
decode_base64(struct key_text *text)
{
	char *digits = text->visible;
	const char *padding = digits + BASE64_LENGTH;

	/* 43 hex digits are a hex key that was cut short. */
	if (strspn(digits, BASE64_DIGITS) != BASE64_LENGTH || is_hex(text) ||
	    (*padding != '\0' && strcmp(padding, "=") != 0) ||
	    strchr(BASE64_LAST_DIGITS, digits[BASE64_LENGTH - 1]) == NULL) {
		return false;
	}
	for (size_t i = 0; i < BASE64_LENGTH; i++) {
		if (digits[i] == '-' || digits[i] == '_') {
			digits[i] = digits[i] == '-' ? '+' : '/';
		}
	}
	digits[BASE64_LENGTH] = '=';
	return EVP_DecodeBlock(text->decoded, (uint8_t *)digits, BASE64_LENGTH + 1) >=
	       (int)MLS_KEY_SIZE;
}

static int
refuse(struct mls_error *error, const char *name, const char *before, size_t count,
       const char *after)
{
	return mls_error_set(error, -EINVAL,
			     "key \"%s\" is %s%zu %s; a key is 32 bytes: raw, as 64 hex digits or "
			     "as base64. Make one with \"mlsctl keygen FILE\" or "
			     "\"openssl rand -hex 32\"",
			     name, before, count, after);
}

static int
decode(struct mls_key *key, struct key_text *text, const uint8_t *data, size_t len,
       struct mls_error *error)
{
	bool is_text = read_text(text, data, len);

	if (len == MLS_KEY_SIZE && !(is_text && is_short_text(text))) {
		memcpy(key->bytes, data, MLS_KEY_SIZE);
		return 0;
	}
	if (!is_text) {
		return refuse(error, key->name, "", len, "bytes, and neither hex nor base64");
	}
	if (decode_hex(text) || decode_base64(text)) {
		memcpy(key->bytes, text->decoded, MLS_KEY_SIZE);
		return 0;
	}
	if (text->length == 0) {
		return refuse(error, key->name, "empty, with ", 0, "characters");
	}
	return refuse(error, key->name, "text of ", text->length,
		      is_hex(text) ? "hex digits" : "characters that encode no key");
}

/* A name that is too long is cut between two UTF-8 characters. */
static void
set_name(struct mls_key *key, const char *name)
{
	size_t len = strnlen(name, MLS_KEY_NAME_SIZE - 1);

	while (len > 0 && ((uint8_t)name[len] & 0xc0) == 0x80) {
		len--;
	}
	memcpy(key->name, name, len);
}

int
mls_key_parse(struct mls_key *key, const char *name, const void *data, size_t len,
	      struct mls_error *error)
{
	struct key_text *text;
	int rc;

	memset(key, 0, sizeof(*key));
	set_name(key, name != NULL ? name : "");
	if (len > MLS_KEY_TEXT_MAX) {
		return refuse(error, key->name, "longer than ", MLS_KEY_TEXT_MAX, "bytes");
	}
	text = mls_secret_alloc(sizeof(*text));
	if (text == NULL) {
		return mls_error_set(error, -ENOMEM, "no memory to read key \"%s\"", key->name);
	}
	rc = decode(key, text, len > 0 ? data : "", len, error);
	mls_secret_free(text, sizeof(*text));
	return rc;
}
