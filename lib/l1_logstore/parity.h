/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A log's parity, by which any 64 KiB of the log can be rebuilt.
 *
 * Position p is in *column* p mod 17, and a column's parity is the XOR of its blocks as they are on
 * the base. That is all ciphertext, so parity tells the base nothing. Adjacent blocks of the base
 * have adjacent positions (chunks.h), and the parity lies apart, so 64 KiB of damage takes at most
 * one block of each column, or else only parity. The Merkle tree says which block is bad, and
 * checks what is rebuilt: parity itself is never trusted.
 *
 * Parity blocks are written to a *ring*, each named for the last position that it covers. The 17
 * before the ring's head are the live ones:
 *
 *	positions   ... 38 39 40 41            a commit adds 40 and 41, so it writes
 *	ring        P23 P24 P25 ... P39 P40 P41      P40 = P23 ^ block 40, and P41
 *	                    |<-- live -------->|head
 *
 * A commit writes at most 17, so in a ring of 34 it never overwrites those of the commit before.
 * A log that does not grow has a ring of 17, written once.
 */

#ifndef MLS_LOGSTORE_PARITY_H
#define MLS_LOGSTORE_PARITY_H

#include "base/disk.h"
#include "l1_logstore/chunks.h"

#define MLS_COLUMNS MLS_DAMAGE_BLOCKS
/* Twice the columns, rounded up to the largest chunk, fits. */
#define MLS_MAX_RING_BLOCKS 255u
#define MLS_LOG_IO_BLOCKS MLS_DEVICE_MAX_BLOCKS

struct mls_log;

/* A way to write a log: `buffer` is fit for I/O, and has MLS_LOG_IO_BLOCKS. */
struct mls_log_io {
	struct mls_disk *disk;
	enum mls_cause cause;
	uint8_t *buffer;
};

/* What a ring holds: the parity of the positions below `end`, in the slots before `head`. */
struct mls_ring_state {
	uint64_t end;
	uint32_t head;
};

struct mls_parity {
	/* Cleared to give the parity up. The rest stays, since a reader may be using it. */
	_Atomic bool present;
	struct mls_extents ring;
	struct mls_ring_state written;
	struct mls_ring_state journalled;
	/* Each column's XOR up to the log's end, while the log can be appended to; or NULL. */
	uint8_t *sums;
};

/* The ring that a log of up to `span` positions needs. */
uint32_t mls_parity_blocks(bool grows, uint64_t span);

/* Empty sums, to be freed with free(). NULL if memory is short. */
uint8_t *mls_parity_new_sums(void);

void mls_block_xor(uint8_t *sum, const uint8_t *block);

static inline uint8_t *
mls_parity_sum(uint8_t *sums, uint64_t position)
{
	return sums + mls_bytes(position % MLS_COLUMNS);
}

/* The address of the parity that covers a position, which is below `written.end`. */
uint64_t mls_parity_address(const struct mls_parity *parity, uint64_t position);

/* Whether the log has blocks that its ring is yet to cover. */
bool mls_parity_is_behind(const struct mls_log *log);

/*
 * Brings the ring up to the end of the log, from `sums`. It leaves alone what the last cut refers
 * to, but not the cut before: the last must be durable. Waits. Returns 0 or -EIO.
 */
int mls_parity_write(struct mls_log *log, const struct mls_log_io *io);

#endif
