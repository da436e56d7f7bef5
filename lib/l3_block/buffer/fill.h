/* SPDX-License-Identifier: BSD-3-Clause */

/* The side of the write buffer that any core may use. No call takes a lock or waits. */

#ifndef MLS_BLOCK_FILL_H
#define MLS_BLOCK_FILL_H

#include "l3_block/buffer/buffer.h"

/* Positions [`first`, `end`), of which those below `ack_end` may be acknowledged at once. */
struct mls_claim {
	uint64_t first;
	uint64_t end;
	uint64_t ack_end;
};

/*
 * Claims up to `blocks` positions. False if the buffer is full. Its last part is kept for cores
 * that have `waited` for room, so that a busy core cannot starve them. The caller must add every
 * block and publish before it returns to its host.
 */
bool mls_buffer_claim(struct mls_buffer *buffer, uint32_t blocks, bool waited,
		      struct mls_claim *claim);

/* Encrypts a block into a claimed position. With no `waiter`, reads find it from now on. */
void mls_buffer_add(struct mls_buffer *buffer, uint64_t position, struct mls_cipher *cipher,
		    mls_lba lba, const uint8_t *plain, struct mls_item *waiter);
void mls_buffer_publish(struct mls_buffer *buffer, const struct mls_claim *claim);

/* Puts an item in the order, after all that is claimed so far. That is then sent without delay. */
void mls_buffer_submit(struct mls_buffer *buffer, struct mls_item *item);

/* Has an item ended when there is room or the volume has failed; or with -ENOMEM. */
void mls_buffer_await_room(struct mls_buffer *buffer, struct mls_item *item);

/*
 * Decrypts the newest acknowledged version of a block, and gives its record. Returns 0, -EBADMSG if
 * the base has changed the buffer, or -ENOENT: then the index has the answer, in any view that is
 * taken after this call. `out` may be overwritten in each case.
 */
int mls_buffer_read(const struct mls_buffer *buffer, mls_lba lba, struct mls_cipher *cipher,
		    uint8_t *out, struct mls_record *record);

#endif
