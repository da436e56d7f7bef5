/* SPDX-License-Identifier: BSD-3-Clause */

#include "stream_key.h"

#include "../key/obtain.h"

/* A passphrase gives a key only with the salt in its volume's header, which a backup outlasts. */
int
stream_key_check(struct ctl *ctl)
{
	const struct options *options = &ctl->options;
	const enum key_form form = options->keys[0].form;

	if (options->text[OPT_STREAM_KEY_FILE] != NULL || form == KEY_FILE || form == KEY_SOURCE) {
		return 0;
	}
	return mls_error_set(&ctl->error, -EINVAL,
			     "a stream needs --stream-key-file FILE, or the volume's --key-file or "
			     "--key-source; a passphrase cannot serve, since it gives each volume "
			     "another key");
}

int
stream_key_read(struct ctl *ctl, bool has_volume_key)
{
	const struct key_spec own = {KEY_FILE, .text = ctl->options.text[OPT_STREAM_KEY_FILE]};

	if (own.text == NULL && has_volume_key) {
		ctl->keys->other = ctl->keys->given[0];
		return 0;
	}
	return key_obtain(ctl, own.text != NULL ? &own : ctl->options.keys, ctl->options.image,
			  &ctl->keys->other);
}
