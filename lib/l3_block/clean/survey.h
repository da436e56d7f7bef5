/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding out which logical blocks fail to read. See common/requests.h. */

#ifndef MLS_BLOCK_SURVEY_H
#define MLS_BLOCK_SURVEY_H

#include "l3_block/order/order.h"

/* NULL if memory is short. */
struct mls_survey *mls_survey_create(struct mls_order *order, enum mls_survey_kind kind);

/* Gives up the suspects that still fail. Waits. -EAGAIN if other damage keeps that from ending. */
int mls_survey_give_up(struct mls_order *order);

/* The fiber that takes off the list of damage what reads again. It takes the struct mls_order. */
void mls_recheck_main(void *order);

#endif
