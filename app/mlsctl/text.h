/* SPDX-License-Identifier: BSD-3-Clause */

/* Formatting of values for people to read, shared by the report and the terminal. */

#ifndef MLSCTL_TEXT_H
#define MLSCTL_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct size_text {
	char text[24];
};

/* A size in binary units, such as "1.5 GiB". */
struct size_text size_text(uint64_t bytes);

/* Prints control characters as "?", because key names come from the untrusted image. */
void print_sanitized(FILE *stream, const char *text);

#endif
