/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The promises about space and scale that are counts, not times. Each case prints what it counts.
 */

#ifndef SCALE_CASES_H
#define SCALE_CASES_H

#include "scale/rig.h"

/* Each prints "NAME VALUE". A value past its limit fails the run, once all are printed. */
void figure(const char *name, double value);
void at_most(const char *name, double value, double limit);
void at_least(const char *name, double value, double limit);

void case_usable_share(void);
void case_amplification_2g(void);
void case_amplification_20g(void);
void case_flush_cost(void);
void case_overwrites(void);
void case_unmap_cost(void);
void case_unmap_flood(void);
void case_large_index(void);
void case_reopenings(void);
void case_petabyte(void);
void case_aged(void);
void case_placements(void);
void case_one_client(void);
void case_bad_wal_block(void);
void case_bad_sparse_leaf(void);

#endif
