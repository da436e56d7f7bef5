/* SPDX-License-Identifier: BSD-3-Clause */

/* The side of the write buffer that the writer thread uses. No call waits. */

#ifndef MLS_BLOCK_DRAIN_H
#define MLS_BLOCK_DRAIN_H

#include "l3_block/buffer/buffer.h"

/*
 * `doorbell` is called on the writer thread when there may be something to take. The buffer gets
 * its I/O memory as the load asks for it, up to `blocks`. 0 or -ENOMEM; destroy it either way.
 */
int mls_buffer_init(struct mls_buffer *buffer, struct mls_common *common, uint64_t blocks,
		    void (*doorbell)(void *arg), void *arg);
void mls_buffer_destroy(struct mls_buffer *buffer);
size_t mls_buffer_memory(const struct mls_buffer *buffer);

/* Catches up with what the cores have published, submitted and asked for. */
void mls_buffer_collect(struct mls_buffer *buffer);

/* Takes the item that is next in the order, or returns NULL if blocks come first. */
struct mls_item *mls_buffer_take_item(struct mls_buffer *buffer);

/*
 * Whether there are blocks worth sending: a full chunk, those before an item, or with `any`, any.
 */
bool mls_buffer_has_batch(const struct mls_buffer *buffer, bool any);
/* Takes them. They all wait or were all acknowledged, and stay until they are released. */
void mls_buffer_take_batch(struct mls_buffer *buffer, struct mls_batch *batch);

/*
 * Asks for the doorbell: at the next block if `eager`, or else when a chunk is full. Returns false
 * if blocks were published meanwhile for which it may not ring: collect those first.
 */
bool mls_buffer_listen(struct mls_buffer *buffer, bool eager);

/* The oldest blocks are indexed, or have failed before their hosts were answered. */
void mls_buffer_release(struct mls_buffer *buffer, uint32_t blocks);

/* Nothing more is released, so that reads go on finding what was acknowledged. */
static inline void
mls_buffer_freeze(struct mls_buffer *buffer)
{
	buffer->frozen = true;
}

/* So many blocks beyond the indexed ones may be acknowledged at once. */
static inline void
mls_buffer_allow(struct mls_buffer *buffer, uint64_t blocks)
{
	atomic_store(&buffer->ack_end, buffer->indexed + blocks);
}

/* An unmap of so many blocks has ended, and the allowance takes account of its records. */
static inline void
mls_buffer_end_unmap(struct mls_buffer *buffer, uint64_t blocks)
{
	atomic_fetch_sub(&buffer->unmapping, blocks);
}

#endif
