/* SPDX-License-Identifier: BSD-3-Clause */

/* The write buffer, and threads that stop polling. */

#ifndef SIM_SCENARIOS_BUFFER_H
#define SIM_SCENARIOS_BUFFER_H

/* clang-format off */
#define BUFFER_SCENARIOS(X) \
	X(buffer_crashes, "a crash with writes unsent, half sent or refused leaves a prefix with the last flush") \
	X(buffer_reads, "every core reads what was just acknowledged, before the base has it") \
	X(buffer_refused, "an acknowledged block that the base refuses goes elsewhere, or the flush fails") \
	X(buffer_full, "writes wait for a full buffer, which stays within its limit") \
	X(slow_writes, "a place is not used again while an earlier write or unmap of it is in flight") \
	X(stalled_thread, "a thread that stops polling holds up no other")
/* clang-format on */

#endif
