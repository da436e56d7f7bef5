/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdarg.h>
#include <stdio.h>

#include "mls/types.h"

int
mls_error_set(struct mls_error *error, int status, const char *format, ...)
{
	struct mls_error formatted;
	va_list args;

	if (error) {
		/* Formatted aside, since an argument may be the message that is being replaced. */
		va_start(args, format);
		vsnprintf(formatted.message, sizeof(formatted.message), format, args);
		va_end(args);
		*error = formatted;
	}
	return status;
}
