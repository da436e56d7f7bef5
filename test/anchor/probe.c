/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: anchor_probe SPEC
 *
 * Lets a test call an anchor with no volume in between. Each line of input is "read" or
 * "swap OLD NEW", where a record is a word and "-" is none. Each line of output, the first of
 * which tells how the spec was taken, is the status and then the record or the message. A warning
 * follows the record.
 */

#include "mls/anchor.h"

#include <stdio.h>
#include <string.h>

static void
serve(struct mls_anchor *anchor, const char *line)
{
	char old[MLS_ANCHOR_RECORD_SIZE + 1] = "", new[MLS_ANCHOR_RECORD_SIZE + 1] = "";
	struct mls_error error = {""};
	int rc;

	if (sscanf(line, "swap %64s %64s", old, new) == 2) {
		rc = anchor->swap(anchor, strcmp(old, "-") == 0 ? NULL : (uint8_t *)old,
				  (uint8_t *)new, &error);
	} else {
		rc = anchor->read(anchor, (uint8_t *)new, &error);
	}
	printf("%d %s%s\n", rc, rc == 0 ? new : "", error.message);
}

int
main(int argc, char **argv)
{
	struct mls_error error = {""};
	struct mls_anchor *anchor;
	char line[256];
	int rc = mls_anchor_create(argc == 2 ? argv[1] : "", &anchor, &error);

	setlinebuf(stdout);
	printf("%d %s\n", rc, error.message);
	if (rc == 0) {
		while (fgets(line, sizeof(line), stdin)) {
			serve(anchor, line);
		}
		anchor->destroy(anchor);
	}
	return 0;
}
