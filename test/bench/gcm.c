/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints the nanoseconds that AES-256-GCM takes to seal and to open 4 KiB that are in the cache. */

#include <stdio.h>
#include <time.h>

#include "crypto/aead.h"

#define BLOCK 4096u
#define PASSES 100000u

static double
now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int
main(void)
{
	static _Alignas(BLOCK) uint8_t plain[BLOCK], sealed[BLOCK];
	static struct mls_aead aead;
	const uint8_t key[32] = {1};
	uint8_t tag[MLS_TAG_SIZE];
	double start, middle;

	mls_aead_init(&aead, key);
	start = now_ns();
	for (unsigned i = 0; i < PASSES; i++) {
		mls_aead_seal(&aead, &mls_aead_single_use, sealed, plain, BLOCK, tag);
	}
	middle = now_ns();
	for (unsigned i = 0; i < PASSES; i++) {
		if (!mls_aead_open(&aead, &mls_aead_single_use, plain, sealed, BLOCK, tag)) {
			fprintf(stderr, "mls_gcm: a block did not open\n");
			return 1;
		}
	}
	printf("{\"seal\": %.1f, \"open\": %.1f}\n", (middle - start) / PASSES,
	       (now_ns() - middle) / PASSES);
	return 0;
}
