/* SPDX-License-Identifier: BSD-3-Clause */

#include "text.h"

struct size_text
size_text(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	int unit = bytes == 0 ? 0 : (63 - __builtin_clzll(bytes)) / 10;
	struct size_text size;

	snprintf(size.text, sizeof(size.text), "%.4g %s",
		 (double)bytes / (double)(UINT64_C(1) << 10 * unit), units[unit]);
	return size;
}

void
print_sanitized(FILE *stream, const char *text)
{
	for (const uint8_t *at = (const uint8_t *)text; *at != '\0'; at++) {
		/* U+0080 to U+009F are control characters as well. */
		bool is_c1 = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		fputc(is_c1 || *at < ' ' || *at == 0x7f ? '?' : *at, stream);
		at += is_c1;
	}
}
