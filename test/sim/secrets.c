/* SPDX-License-Identifier: BSD-3-Clause */

#include "sim/secrets.h"

#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>

#include "support/fail.h"

#define PAGE ((size_t)4096)
#define POOL_SIZE 512u
/* Looking at every mapping would cost as much as wiping it. */
#define INSPECTION_INTERVAL 61u

__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;
__typeof__(madvise) __wrap_madvise;
__typeof__(mprotect) __wrap_mprotect;

static struct {
	void *start;
	size_t len;
} g_pool[POOL_SIZE];

static unsigned g_pooled, g_live, g_returned;

/* The pool is in order of age. */
static void
forget(unsigned index)
{
	ASAN_UNPOISON_MEMORY_REGION(g_pool[index].start, g_pool[index].len);
	memmove(&g_pool[index], &g_pool[index + 1], (--g_pooled - index) * sizeof(g_pool[0]));
}

void *
__wrap_mmap(void *hint, size_t len, int protection, int flags, int fd, off_t offset)
{
	g_live++;
	for (unsigned i = g_pooled; i-- > 0;) {
		void *start = g_pool[i].start;

		if (g_pool[i].len == len) {
			forget(i);
			return start;
		}
	}
	return __real_mmap(hint, len, protection, flags, fd, offset);
}

static void
require_wiped(char *start, size_t len)
{
	static const char zeroes[PAGE];

	for (size_t at = 0; at < len; at += PAGE) {
		unsigned char resident = 0;

		mincore(start + at, PAGE, &resident);
		SIM_REQUIRE(!(resident & 1) || memcmp(start + at, zeroes, PAGE) == 0,
			    "%zu bytes of secret memory are freed unwiped", len);
	}
}

int
__wrap_munmap(void *start, size_t len)
{
	g_live--;
	ASAN_UNPOISON_MEMORY_REGION(start, len);
	if (++g_returned % INSPECTION_INTERVAL == 0) {
		require_wiped(start, SIM_MIN(len, 64 * PAGE));
	}
	if (g_pooled == POOL_SIZE) {
		__real_munmap(g_pool[0].start, g_pool[0].len);
		forget(0);
	}
	ASAN_POISON_MEMORY_REGION(start, len);
	g_pool[g_pooled].start = start;
	g_pool[g_pooled++].len = len;
	return 0;
}

int
__wrap_madvise(void *start, size_t len, int advice)
{
	return 0;
}

int
__wrap_mprotect(void *start, size_t len, int protection)
{
	ASAN_POISON_MEMORY_REGION(start, len);
	return 0;
}

void
secrets_require_none(void)
{
	SIM_REQUIRE(g_live == 0, "%u pieces of secret memory outlast their volume", g_live);
	g_returned = 0;
}
