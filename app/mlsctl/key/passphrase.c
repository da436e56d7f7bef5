/* SPDX-License-Identifier: BSD-3-Clause */

#include "passphrase.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <sodium.h>
#include <uninorm.h>
#include <unistr.h>

#include "../files.h"
#include "../terminal.h"

#define DEFAULT_MEMORY_MIB 256u
#define DEFAULT_PASSES 4u
#define BOM "\xef\xbb\xbf"

_Static_assert(crypto_pwhash_SALTBYTES == MLS_KDF_SALT_SIZE, "a slot holds the whole salt");

int
passphrase_parse(struct ctl *ctl, size_t len, const char *origin, struct passphrase *passphrase)
{
	const uint8_t *line = (const uint8_t *)ctl->keys->text;
	const uint8_t *end = memchr(line, '\n', len);

	if (end != NULL) {
		len = (size_t)(end - line) - (end > line && end[-1] == '\r');
	}
	if (len >= strlen(BOM) && memcmp(line, BOM, strlen(BOM)) == 0) {
		line += strlen(BOM);
		len -= strlen(BOM);
	}
	if (len == 0) {
		return mls_error_set(&ctl->error, -ENOKEY, "the passphrase from %s is empty",
				     origin);
	}
	if (len > PASSPHRASE_MAX) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "the passphrase from %s is over %u bytes long", origin,
				     PASSPHRASE_MAX);
	}
	if (memchr(line, '\0', len) != NULL || u8_check(line, len) != NULL) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "the passphrase from %s is not UTF-8 text; save it as UTF-8, "
				     "or give a binary key with --key-file",
				     origin);
	}
	passphrase->len = sizeof(passphrase->bytes);
	if (u8_normalize(UNINORM_NFC, line, len, passphrase->bytes, &passphrase->len) !=
	    passphrase->bytes) {
		return mls_error_set(&ctl->error, -ENOMEM, "out of memory");
	}
	return 0;
}

int
passphrase_read(struct ctl *ctl, int fd, const char *origin, struct passphrase *passphrase)
{
	char *text = ctl->keys->text;
	size_t len = 0;
	ssize_t got = 1;

	while (got == 1 && len < sizeof(ctl->keys->text) && (len == 0 || text[len - 1] != '\n')) {
		got = read_fully(fd, text + len, 1);
		len += got == 1;
	}
	if (got < 0) {
		fail_with_errno(ctl, "read the passphrase from", origin);
		return -ENOKEY;
	}
	return passphrase_parse(ctl, len, origin, passphrase);
}

int
passphrase_read_file(struct ctl *ctl, const char *path, struct passphrase *passphrase)
{
	int fd, rc;

	if (is_stdio_path(path)) {
		rc = claim_stdin(ctl);
		return rc != 0 ? rc
			       : passphrase_read(ctl, STDIN_FILENO, "standard input", passphrase);
	}
	fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0) {
		fail_with_errno(ctl, "read the passphrase from", path);
		return -ENOKEY;
	}
	rc = passphrase_read(ctl, fd, path, passphrase);
	close(fd);
	return rc;
}

static uint64_t
machine_mib(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / MLS_MIB;
}

int
passphrase_plan(struct ctl *ctl, struct mls_slot_info *slot)
{
	const uint64_t *number = ctl->options.number;
	const uint64_t memory_mib =
		mls_clamp(machine_mib() / 4, MLS_KDF_MIN_MEMORY_MIB, DEFAULT_MEMORY_MIB);
	int rc;

	*slot = (struct mls_slot_info){
		.kind = MLS_SLOT_PASSPHRASE,
		.passes = (uint32_t)(number[OPT_KDF_PASSES] ?: DEFAULT_PASSES),
		.memory_mib = (uint32_t)(number[OPT_KDF_MEMORY_MIB] ?: memory_mib),
	};
	rc = mls_slot_info_check(slot, &ctl->error);
	return rc != 0 ? rc : random_bytes(ctl, slot->salt, MLS_KDF_SALT_SIZE);
}

int
passphrase_derive(struct ctl *ctl, const struct passphrase *passphrase,
		  const struct mls_slot_info *slot, struct mls_key *key)
{
	const int dumpable = prctl(PR_GET_DUMPABLE);
	bool derived;

	assert(mls_slot_info_check(slot, NULL) == 0);
	/* The library's work area is not our secret memory. It is unmapped on return. */
	prctl(PR_SET_DUMPABLE, 0);
	/* The kernel would grant more than that, and then kill some process. */
	derived = slot->memory_mib <= machine_mib() * 3 / 4 && sodium_init() >= 0 &&
		  crypto_pwhash(key->bytes, MLS_KEY_SIZE, (const char *)passphrase->bytes,
				passphrase->len, slot->salt, slot->passes,
				slot->memory_mib * MLS_MIB, crypto_pwhash_ALG_ARGON2ID13) == 0;
	prctl(PR_SET_DUMPABLE, dumpable == 1);
	if (!derived) {
		return mls_error_set(&ctl->error, -ENOMEM,
				     "Argon2id needs %" PRIu32 " MiB for a passphrase slot, which "
				     "this process cannot have; use more memory, or another key",
				     slot->memory_mib);
	}
	return check_interrupt(ctl);
}
