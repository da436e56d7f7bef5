/* SPDX-License-Identifier: BSD-3-Clause */

/* Alone in its file, so that the simulator's linker can stand between it and every caller. */

#include "base/disk.h"

void
mls_copy_exposed(void *copy, const void *exposed, size_t len)
{
	memcpy(copy, exposed, len);
	/* For builds that inline across files. */
	__asm__ volatile("" : : "r"(copy) : "memory");
}
