/* SPDX-License-Identifier: BSD-3-Clause */

#include "obtain.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "../files.h"
#include "../report.h"
#include "../terminal.h"
#include "passphrase.h"
#include "prompt.h"
#include "slots.h"
#include "source.h"

#define TRIES 3
#define RECOVERY_GROUP_BYTES 4

static bool
is_typed(const struct key_spec *spec)
{
	return spec->form == KEY_PROMPT || (spec->form == KEY_PASSPHRASE_FILE &&
					    is_stdio_path(spec->text) && isatty(STDIN_FILENO));
}

static bool
is_asked_of_systemd(const struct key_spec *spec)
{
	return spec->form == KEY_SOURCE && strcmp(spec->text, SOURCE_ASK_PASSWORD) == 0;
}

static bool
is_passphrase(const struct key_spec *spec)
{
	return spec->form == KEY_PROMPT || spec->form == KEY_PASSPHRASE_FILE ||
	       is_asked_of_systemd(spec);
}

static bool
is_interactive(const struct key_spec *spec)
{
	return is_typed(spec) || is_asked_of_systemd(spec);
}

static int
read_passphrase(struct ctl *ctl, const struct key_spec *spec, const char *question,
		struct passphrase *passphrase)
{
	if (is_typed(spec)) {
		return prompt_on_terminal(ctl, question, passphrase);
	}
	return is_asked_of_systemd(spec) ? prompt_through_systemd(ctl, question, passphrase)
					 : passphrase_read_file(ctl, spec->text, passphrase);
}

static int
unlock(struct ctl *ctl, const struct key_spec *spec, const char *image, struct mls_key *key)
{
	struct passphrase *passphrase = &ctl->keys->passphrases[0];
	struct slot_table table;
	char question[sizeof(ctl->error.message)];
	int rc = slot_table_read(ctl, image, &table);

	if (rc != 0) {
		return rc;
	}
	if (!slot_table_takes_passphrases(&table) && is_interactive(spec)) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "%s has no passphrase; give --key-file or --key-source",
				     image);
	}
	snprintf(question, sizeof(question), "%s of %s:", spec->question ?: "Passphrase", image);
	for (int tries = is_interactive(spec) ? TRIES : 1;; tries--) {
		rc = read_passphrase(ctl, spec, question, passphrase);
		rc = rc != 0 ? rc : slot_table_unlock(ctl, &table, passphrase, key);
		if (rc != -EKEYREJECTED || tries == 1) {
			return rc;
		}
		print_message(ctl->error.message);
	}
}

int
key_obtain(struct ctl *ctl, const struct key_spec *spec, const char *image, struct mls_key *key)
{
	if (is_passphrase(spec)) {
		return unlock(ctl, spec, image, key);
	}
	return spec->form == KEY_FILE ? source_read_file(ctl, spec->text, key)
				      : source_read(ctl, spec->text, key);
}

static int
choose_passphrase(struct ctl *ctl, const struct key_spec *spec)
{
	struct passphrase *first = &ctl->keys->passphrases[0], *again = &ctl->keys->passphrases[1];
	int rc = read_passphrase(ctl, spec, "New passphrase:", first);

	if (rc != 0 || !is_interactive(spec)) {
		return rc;
	}
	rc = read_passphrase(ctl, spec, "The same again:", again);
	if (rc == 0 &&
	    (first->len != again->len || memcmp(first->bytes, again->bytes, first->len) != 0)) {
		return mls_error_set(&ctl->error, -ENOKEY,
				     "the two passphrases differ; nothing was changed");
	}
	return rc;
}

/* With a second slot, a passphrase would go on opening the volume after its removal. */
static int
refuse_known_passphrase(struct ctl *ctl, const struct slot_table *table, struct mls_key *key)
{
	int rc = slot_table_unlock(ctl, table, &ctl->keys->passphrases[0], key);

	if (rc == 0) {
		return mls_error_set(&ctl->error, -EEXIST,
				     "the passphrase has a slot already, under the name '%s'",
				     key->name);
	}
	return rc == -EKEYREJECTED ? 0 : rc;
}

static int
create_passphrase(struct ctl *ctl, const struct key_spec *spec, const struct slot_table *table,
		  struct mls_key *key, struct mls_slot_info *slot)
{
	int rc = passphrase_plan(ctl, slot);

	rc = rc != 0 ? rc : choose_passphrase(ctl, spec);
	rc = rc != 0 ? rc : refuse_known_passphrase(ctl, table, key);
	return rc != 0 ? rc : passphrase_derive(ctl, &ctl->keys->passphrases[0], slot, key);
}

/* A slot whose key is lost can only be removed by its label, so a default one is unique. */
static int
label(struct ctl *ctl, const struct slot_table *table, uint32_t kind, struct mls_key *key)
{
	const char *given = ctl->options.text[OPT_KEY_NAME];
	const char *word = mls_slot_kind_name(kind);

	if (given != NULL && kind != MLS_SLOT_KEY && strlen(given) >= MLS_SHORT_NAME_SIZE) {
		return mls_error_set(&ctl->error, -EINVAL,
				     "--key-name is over %u bytes long, the limit for a %s slot",
				     MLS_SHORT_NAME_SIZE - 1, word);
	}
	if (given == NULL && kind == MLS_SLOT_KEY) {
		return 0;
	}
	snprintf(key->name, sizeof(key->name), "%s", given ?: word);
	for (unsigned n = 2; given == NULL && slot_named(table->copies, key->name) >= 0; n++) {
		snprintf(key->name, sizeof(key->name), "%s-%u", word, n);
	}
	return 0;
}

int
key_create(struct ctl *ctl, const struct key_spec *spec, const char *image, struct mls_key *key,
	   struct mls_slot_info *slot)
{
	struct slot_table table = {0};
	int rc = image != NULL ? slot_table_read(ctl, image, &table) : 0;

	*slot = (struct mls_slot_info){.kind = MLS_SLOT_KEY};
	if (rc != 0) {
		return rc;
	}
	if (is_passphrase(spec)) {
		rc = create_passphrase(ctl, spec, &table, key, slot);
	} else if (ctl->options.text[OPT_KDF_MEMORY_MIB] || ctl->options.text[OPT_KDF_PASSES]) {
		rc = mls_error_set(&ctl->error, -EINVAL,
				   "--kdf-memory-mib and --kdf-passes are for a new passphrase");
	} else if (spec->form == KEY_RECOVERY) {
		slot->kind = MLS_SLOT_RECOVERY;
		rc = random_bytes(ctl, key->bytes, MLS_KEY_SIZE);
	} else {
		rc = key_obtain(ctl, spec, image, key);
	}
	return rc != 0 ? rc : label(ctl, &table, slot->kind, key);
}

void
key_report_recovery(struct ctl *ctl, const struct mls_key *key)
{
	char *text = ctl->keys->text;

	/* The report is in ordinary memory. */
	prctl(PR_SET_DUMPABLE, 0);
	for (unsigned i = 0; i < MLS_KEY_SIZE; i++) {
		text += sprintf(text, "%s%02x", i > 0 && i % RECOVERY_GROUP_BYTES == 0 ? "-" : "",
				key->bytes[i]);
	}
	report_text(ctl, "recovery_key", ctl->keys->text);
}

int
key_spec_parse(const char *field, struct key_spec *spec, struct mls_error *error)
{
	static const char passphrase[] = "passphrase:/";

	if (field[0] == '/') {
		*spec = (struct key_spec){.form = KEY_FILE, .text = field};
	} else if (strncmp(field, passphrase, strlen(passphrase)) == 0) {
		*spec = (struct key_spec){.form = KEY_PASSPHRASE_FILE, .text = strchr(field, '/')};
	} else if (strcmp(field, "none") == 0 || strcmp(field, "-") == 0) {
		*spec = (struct key_spec){.form = KEY_SOURCE, .text = SOURCE_ASK_PASSWORD};
	} else {
		*spec = (struct key_spec){.form = KEY_SOURCE, .text = field};
		if (source_check(field, error) != 0) {
			return mls_error_set(error, -EINVAL,
					     "%s; a table also takes /PATH of a key file, "
					     "passphrase:/PATH or none",
					     error->message);
		}
	}
	return 0;
}
