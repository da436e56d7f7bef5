/* SPDX-License-Identifier: BSD-3-Clause */

#include "support/fail.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void
sim_fail(const char *format, ...)
{
	va_list args;

	fflush(stdout);
	fputs("FAILED: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

void *
sim_alloc(size_t len)
{
	void *memory = calloc(1, SIM_MAX(len, 1));

	SIM_REQUIRE(memory != NULL, "no memory for %zu bytes", len);
	return memory;
}

void *
sim_resize(void *memory, size_t len)
{
	void *resized = realloc(memory, SIM_MAX(len, 1));

	SIM_REQUIRE(resized != NULL, "no memory for %zu bytes", len);
	return resized;
}
