/* SPDX-License-Identifier: BSD-3-Clause */

/* Switching between stacks on x86-64, in a way that the sanitizers can follow. */

#ifndef MLS_BASE_CONTEXT_H
#define MLS_BASE_CONTEXT_H

#include "base/util.h"

struct mls_context {
	void *stack_pointer;
	/* For the sanitizers. */
	const void *stack;
	size_t stack_size;
	void *tsan_fiber;
};

/* The first switch to `context` calls `entry`, which calls mls_context_begin and never returns. */
void mls_context_init(struct mls_context *context, void *stack, size_t size, void (*entry)(void));
void mls_context_destroy(struct mls_context *context);

/* From a thread's own stack, which is saved in `host`, until the context leaves. */
void mls_context_enter(struct mls_context *host, struct mls_context *context);
void mls_context_begin(struct mls_context *host);
void mls_context_leave(struct mls_context *context, struct mls_context *host, bool for_good);

#endif
