/* SPDX-License-Identifier: BSD-3-Clause */

/* An anchor in memory, with faults. It owns nothing, so an assignment copies it. */

#ifndef SIM_ANCHOR_H
#define SIM_ANCHOR_H

#include "mls/anchor.h"

enum sim_anchor_fault {
	/* Reads and swaps time out, and do nothing. */
	SIM_ANCHOR_DOWN,
	/* A swap happens, and then times out. */
	SIM_ANCHOR_REPLY_LOST,
	/* A swap times out, and is tried just after the next call. */
	SIM_ANCHOR_LATE,
	SIM_ANCHOR_FAULTS,
};

struct sim_anchor {
	struct mls_anchor base;
	/* All zeroes while it holds nothing. */
	uint8_t record[MLS_ANCHOR_RECORD_SIZE];
	/* `skip` calls pass, then `fault` strikes `times` times; UINT64_MAX is for good. */
	enum sim_anchor_fault fault;
	uint64_t skip;
	uint64_t times;
	/* Reads say that it holds nothing, as a TPM can be made to. Swaps are not deceived. */
	bool seems_empty;
	/* Called after each swap that changed the record, if set. */
	void (*on_swap)(void *arg);
	void *hook_arg;
	uint64_t reads;
	uint64_t swaps;
	uint64_t faults_struck;

	struct sim_late_swap {
		bool waiting;
		uint8_t expected[MLS_ANCHOR_RECORD_SIZE];
		uint8_t record[MLS_ANCHOR_RECORD_SIZE];
	} late;
};

void sim_anchor_init(struct sim_anchor *anchor);

#endif
