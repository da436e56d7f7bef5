/* SPDX-License-Identifier: BSD-3-Clause */

#include "removal.h"

#include "../terminal.h"
#include "obtain.h"
#include "prompt.h"
#include "slots.h"

/* In every copy, since the newest may be of a change that a crash cut short. */
static bool
opens_another(const struct slot_table *table, const struct mls_key *key, int removed)
{
	for (size_t i = 0; i < table->count; i++) {
		int slot = mls_header_find_slot(table->copies[i].block, key);

		if (slot < 0 || slot == removed) {
			return false;
		}
	}
	return true;
}

static int
ask_for_proof(struct ctl *ctl, const struct slot_table *table, const struct header *copy,
	      int removed)
{
	static const struct key_spec spec = {.form = KEY_PROMPT, .question = "Another passphrase"};
	struct mls_key *proof = &ctl->keys->given[1];
	bool can_ask = false;

	for (int i = 0; i < (int)MLS_KEY_SLOTS; i++) {
		can_ask |= i != removed && copy->slots[i].kind != MLS_SLOT_KEY;
	}
	if (can_ask && prompt_is_possible()) {
		int rc = key_obtain(ctl, &spec, ctl->options.image, proof);

		if (rc != 0 || opens_another(table, proof, removed)) {
			return rc;
		}
	}
	return mls_error_set(&ctl->error, -ECANCELED,
			     "nothing shows that %s opens without the key \"%s\"; open it with a "
			     "key that stays, and name this one with --key-name or an --old- "
			     "option. Or give --force, and risk losing the volume",
			     ctl->options.image, copy->info.slots[removed].name);
}

/* The slot that would go; negative if there is none, or if it is the last. */
static int
removed_from(const struct header *copy, const struct mls_key *key, const char *name)
{
	unsigned used = 0;

	for (unsigned i = 0; i < MLS_KEY_SLOTS; i++) {
		used += copy->info.slots[i].used;
	}
	if (used < 2) {
		return -1;
	}
	return key != NULL ? mls_header_find_slot(copy->block, key) : slot_named(copy, name);
}

int
removal_check(struct ctl *ctl, const struct mls_key *key, const char *name)
{
	const char *image = ctl->options.image;
	struct slot_table table;
	int rc;

	if (ctl->options.text[OPT_FORCE] != NULL) {
		return 0;
	}
	rc = slot_table_read(ctl, image, &table);
	for (size_t i = 0; rc == 0 && i < table.count; i++) {
		int removed = removed_from(&table.copies[i], key, name);

		if (removed < 0) {
			continue;
		}
		if (!opens_another(&table, ctl->keys->given, removed)) {
			return ask_for_proof(ctl, &table, &table.copies[i], removed);
		}
		return key != NULL ? 0
				   : confirm(ctl, "stop key \"%s\" from opening %s", name, image);
	}
	return rc;
}
