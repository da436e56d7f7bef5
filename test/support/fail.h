/* SPDX-License-Identifier: BSD-3-Clause */

/* Ending a simulated run that has gone wrong. */

#ifndef SIM_FAIL_H
#define SIM_FAIL_H

#include <stddef.h>

#define SIM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define SIM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SIM_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Prints the message and aborts, so that a debugger stops there. */
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))

/* As calloc and realloc, but they end the run rather than return NULL. */
void *sim_alloc(size_t len);
void *sim_resize(void *memory, size_t len);

#endif
