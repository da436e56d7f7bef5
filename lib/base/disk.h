/* SPDX-License-Identifier: BSD-3-Clause */

/* The base as a fiber sees it: calls that wait, and are counted. */

#ifndef MLS_BASE_DISK_H
#define MLS_BASE_DISK_H

#include "base/copies.h"
#include "base/fiber.h"
#include "mls/device.h"

/* How often a block of the header or journal is read or written before a failure is believed. */
#define MLS_DISK_TRIES 3u

/* Why a block is written. */
enum mls_cause {
	MLS_CAUSE_DATA,
	MLS_CAUSE_CLEANER,
	MLS_CAUSE_REKEY,
	MLS_CAUSE_WAL,
	MLS_CAUSE_TABLE,
	MLS_CAUSE_JOURNAL,
	MLS_CAUSES,
};

/* One thread's way to the base. Zero it, and set the first three fields. */
struct mls_disk {
	struct mls_device *device;
	struct mls_device_queue *queue;
	bool takes_flush;
	/* Set once the base is a mirror. Every core reads it, so it is apart from the counters. */
	_Atomic(struct mls_copies *) copies;
	uint8_t padding[MLS_CACHE_LINE];

	mls_counter written_blocks[MLS_CAUSES];
	mls_counter writes;
	mls_counter read_blocks;
	mls_counter flushes;
	mls_counter unmapped_blocks;
	mls_counter errors;
	/* Metadata blocks that did not authenticate. */
	mls_counter failed_checks;
};

/* NULL unless the base is a mirror. No request may then go to another queue. From any thread. */
static inline struct mls_copies *
mls_disk_copies(struct mls_disk *disk)
{
	return atomic_load_explicit(&disk->copies, memory_order_acquire);
}

/*
 * Zeroed memory fit for I/O, or NULL. It is exposed: the base can read and change it at any time.
 * So it never holds plaintext, and what is written to it is never read back. There are two ways to
 * read it: mls_aead_open, and mls_copy_exposed with every check and use made on the copy.
 */
uint8_t *mls_disk_alloc(struct mls_disk *disk, uint64_t blocks);
void mls_disk_free(struct mls_disk *disk, void *buf);

/* Unlike with memcpy, the compiler cannot turn a later use of `copy` into a read of `exposed`. */
void mls_copy_exposed(void *copy, const void *exposed, size_t len);

/* These take any count, and return 0 or -EIO: the base's own code is not trusted to mean more. */
int mls_disk_read(struct mls_disk *disk, uint64_t block, uint64_t count, void *buf);
int mls_disk_write(struct mls_disk *disk, enum mls_cause cause, uint64_t block, uint64_t count,
		   void *buf);
/* Writes the same blocks, one request's worth at most, to two places at once. */
int mls_disk_write_twice(struct mls_disk *disk, enum mls_cause cause, const uint64_t *places,
			 uint32_t count, void *buf);
/* Writes one block of the header or journal, with up to MLS_DISK_TRIES tries. */
int mls_disk_write_block(struct mls_disk *disk, uint64_t block, void *buf);
int mls_disk_unmap(struct mls_disk *disk, uint64_t block, uint32_t count);

/* Returns 0, -EILSEQ if the queue found that writes were lost, or -EIO. */
int mls_disk_flush(struct mls_disk *disk);

/* Whether the base can read at all: it tells a bad block from a base that is away. */
bool mls_disk_answers(struct mls_disk *disk, void *buf);

#endif
