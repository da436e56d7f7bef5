/* SPDX-License-Identifier: BSD-3-Clause */

/* Secret memory is wiped where it is resident, and a stack's guard page must not be. */

#include "base/fiber.h"
#include "support/executor.h"

#include <sys/mman.h>

/* As a library OS does, and as Linux does in a process that locks its memory. */
int
mincore(void *start_address, size_t length, unsigned char *resident)
{
	memset(resident, 1, mls_div_up(length, 4096));
	return 0;
}

static void
note_run(void *ran)
{
	*(bool *)ran = true;
}

int
main(void)
{
	struct sim_executor executor;
	bool ran = false;

	sim_executor_init(&executor, 1);
	SIM_REQUIRE(mls_fiber_spawn(sim_thread_create(&executor), note_run, &ran) == 0,
		    "no memory for a fiber");
	sim_run_until(&executor, &ran, "a fiber");
	sim_executor_fini(&executor);
	return 0;
}
