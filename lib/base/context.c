/* SPDX-License-Identifier: BSD-3-Clause */

/* swapcontext would do, but it makes a system call for the signal mask at every switch. */

#include "base/context.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define UNDER_ASAN(call) call
#else
#define UNDER_ASAN(call)
#endif

#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define UNDER_TSAN(call) call
#else
#define UNDER_TSAN(call)
#endif

#define SAVED_REGISTERS 6

/* Saves the registers that a callee must keep, and goes on where `load` was saved. */
void mls_context_swap(void **save, void *load);
__asm__(".pushsection .text\n"
	".globl mls_context_swap\n"
	".hidden mls_context_swap\n"
	".type mls_context_swap, @function\n"
	"mls_context_swap:\n"
	"	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"	mov %rsp, (%rdi)\n"
	"	mov %rsi, %rsp\n"
	"	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	"	ret\n"
	".size mls_context_swap, . - mls_context_swap\n"
	".popsection\n");

void
mls_context_init(struct mls_context *context, void *stack, size_t size, void (*entry)(void))
{
	/* From the top: a null return address, which ends a backtrace; the entry; the registers. */
	uintptr_t *top = (uintptr_t *)((uint8_t *)stack + size);

	UNDER_ASAN(__asan_unpoison_memory_region(stack, size));
	UNDER_TSAN(context->tsan_fiber = __tsan_create_fiber(0));
	top[-1] = 0;
	top[-2] = (uintptr_t)entry;
	context->stack_pointer = top - 2 - SAVED_REGISTERS;
	context->stack = stack;
	context->stack_size = size;
}

void
mls_context_destroy(struct mls_context *context)
{
	UNDER_ASAN(__asan_unpoison_memory_region(context->stack, context->stack_size));
	UNDER_TSAN(__tsan_destroy_fiber(context->tsan_fiber));
}

void
mls_context_enter(struct mls_context *host, struct mls_context *context)
{
	UNDER_ASAN(void *fake_stack = NULL);

	UNDER_ASAN(
		__sanitizer_start_switch_fiber(&fake_stack, context->stack, context->stack_size));
	UNDER_TSAN(host->tsan_fiber = __tsan_get_current_fiber());
	UNDER_TSAN(__tsan_switch_to_fiber(context->tsan_fiber, 0));
	mls_context_swap(&host->stack_pointer, context->stack_pointer);
	UNDER_ASAN(__sanitizer_finish_switch_fiber(fake_stack, NULL, NULL));
}

void
mls_context_begin(struct mls_context *host)
{
	UNDER_ASAN(__sanitizer_finish_switch_fiber(NULL, &host->stack, &host->stack_size));
}

void
mls_context_leave(struct mls_context *context, struct mls_context *host, bool for_good)
{
	UNDER_ASAN(void *fake_stack = NULL);

	UNDER_ASAN(__sanitizer_start_switch_fiber(for_good ? NULL : &fake_stack, host->stack,
						  host->stack_size));
	UNDER_TSAN(__tsan_switch_to_fiber(host->tsan_fiber, 0));
	mls_context_swap(&context->stack_pointer, host->stack_pointer);
	UNDER_ASAN(__sanitizer_finish_switch_fiber(fake_stack, &host->stack, &host->stack_size));
}
