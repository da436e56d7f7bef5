/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/secret.h"

#include <openssl/crypto.h>
#include <sys/mman.h>

#include "base/util.h"

#define PAGE ((size_t)4096)
#define PAGES_PER_PROBE 512u
#define HUGE_PAGE (2 * MLS_MIB)

void
mls_wipe(void *secret, size_t len)
{
	/* OPENSSL_cleanse stores a word at a time, which is too slow for whole blocks. */
	if (len > 256) {
		explicit_bzero(secret, len);
	} else {
		OPENSSL_cleanse(secret, len);
	}
}

void *
mls_secret_alloc(size_t len)
{
	void *secret = mmap(NULL, len, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (secret == MAP_FAILED) {
		return NULL;
	}
	if (madvise(secret, len, MADV_DONTDUMP) != 0) {
		munmap(secret, len);
		return NULL;
	}
	return secret;
}

void *
mls_secret_alloc_table(size_t len)
{
	uint8_t *mapping;
	uint8_t *table;
	size_t lead;

	if (len < HUGE_PAGE) {
		return mls_secret_alloc(len);
	}
	/* Only an aligned range gets a huge page, so map more and cut the ends off. */
	len = mls_div_up(len, PAGE) * PAGE;
	mapping = mls_secret_alloc(len + HUGE_PAGE);
	if (!mapping) {
		return NULL;
	}
	lead = -(uintptr_t)mapping % HUGE_PAGE;
	table = mapping + lead;
	if (lead > 0) {
		munmap(mapping, lead);
	}
	munmap(table + len, HUGE_PAGE - lead);
	madvise(table, len, MADV_HUGEPAGE);
	return table;
}

/* Wiping a page that was never touched would only bring it into being. */
static void
wipe_resident(uint8_t *secret, size_t pages)
{
	unsigned char resident[PAGES_PER_PROBE];

	for (size_t first = 0; first < pages; first += PAGES_PER_PROBE) {
		size_t count = mls_min(pages - first, PAGES_PER_PROBE);
		bool known = mincore(secret + first * PAGE, count * PAGE, resident) == 0;

		for (size_t i = 0; i < count; i++) {
			if (!known || (resident[i] & 1)) {
				mls_wipe(secret + (first + i) * PAGE, PAGE);
			}
		}
	}
}

void
mls_secret_free(void *secret, size_t len)
{
	if (!secret) {
		return;
	}
	if (len <= PAGE) {
		mls_wipe(secret, len);
	} else {
		wipe_resident(secret, mls_div_up(len, PAGE));
	}
	munmap(secret, len);
}

void
mls_secret_release(void *pages, size_t len)
{
	mls_wipe(pages, len);
	madvise(pages, len, MADV_DONTNEED);
}
