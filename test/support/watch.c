/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An access faults; the handler opens the pages for one single step, whose trap shuts them again.
 */

#include "support/watch.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "support/fail.h"

#define TRAP_FLAG 0x100
#define FAULT_WAS_STORE 0x2

static struct {
	char *buffer;
	size_t len;
	sim_watch_fn after;
	void *arg;
	size_t offset;
	bool store;
	struct sigaction old_fault, old_trap;
} g_watch;

/* The simulator makes mprotect itself do nothing. */
static void
protect(int access)
{
	SIM_REQUIRE(syscall(SYS_mprotect, g_watch.buffer, g_watch.len, access) == 0,
		    "cannot protect a buffer");
}

static void
on_fault(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	g_watch.offset = (uintptr_t)info->si_addr - (uintptr_t)g_watch.buffer;
	if (g_watch.offset >= g_watch.len) {
		/* A real fault, which happens again under the usual handler. */
		sigaction(SIGSEGV, &g_watch.old_fault, NULL);
		return;
	}
	g_watch.store = registers[REG_ERR] & FAULT_WAS_STORE;
	protect(PROT_READ | PROT_WRITE);
	registers[REG_EFL] |= TRAP_FLAG;
}

static void
on_trap(int number, siginfo_t *info, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	g_watch.after(g_watch.arg, g_watch.offset, g_watch.store);
	protect(PROT_NONE);
}

void
sim_watch(void *buffer, size_t len, sim_watch_fn after, void *arg)
{
	g_watch.buffer = buffer;
	g_watch.len = len;
	g_watch.after = after;
	g_watch.arg = arg;
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
		  &g_watch.old_fault);
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
		  &g_watch.old_trap);
	protect(PROT_NONE);
}

void
sim_watch_end(void)
{
	protect(PROT_READ | PROT_WRITE);
	sigaction(SIGSEGV, &g_watch.old_fault, NULL);
	sigaction(SIGTRAP, &g_watch.old_trap, NULL);
}
