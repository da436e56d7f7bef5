/* SPDX-License-Identifier: BSD-3-Clause */

#include "volume/state/header_copies.h"

#include "volume/format/header.h"

#define A_AND_B (1u << MLS_COPY_A | 1u << MLS_COPY_B)
#define SPARE (1u << MLS_COPY_SPARE)

_Static_assert(MLS_HEADER_FLOORS + MLS_HEADER_COPIES == MLS_FLOORS, "each copy has a floor");

static const struct {
	uint64_t block;
	const char *name;
} g_copies[MLS_HEADER_COPIES] = {
	{MLS_HEADER_A_BLOCK, "copy A"},
	{MLS_HEADER_B_BLOCK, "copy B"},
	{MLS_HEADER_SPARE_BLOCK, "the spare copy"},
};

uint64_t
mls_header_copy_block(enum mls_header_copy copy)
{
	return g_copies[copy].block;
}

const char *
mls_header_copy_name(enum mls_header_copy copy)
{
	return g_copies[copy].name;
}

static int
inspect(const uint8_t *block)
{
	struct mls_info info;

	return mls_header_inspect(block, &info, NULL);
}

int
mls_header_copy_read(struct mls_header_copies *copies, enum mls_header_copy copy, uint8_t *block)
{
	int rc = -EIO;

	for (unsigned i = 0; i < MLS_DISK_TRIES; i++) {
		if (mls_disk_read(copies->disk, g_copies[copy].block, 1, copies->buffer) != 0) {
			continue;
		}
		mls_copy_exposed(block, copies->buffer, MLS_BLOCK_SIZE);
		if (inspect(block) == 0 ||
		    (copy == MLS_COPY_SPARE && mls_is_zero(block, MLS_BLOCK_SIZE))) {
			return 0;
		}
		rc = 0;
	}
	return rc;
}

unsigned
mls_header_copies_check(struct mls_header_copies *copies, const uint8_t *block)
{
	uint8_t found[MLS_BLOCK_SIZE];

	copies->current = copies->superseded = 0;
	for (unsigned copy = 0; copy < MLS_HEADER_COPIES; copy++) {
		bool read = mls_header_copy_read(copies, copy, found) == 0;

		if (read && memcmp(found, block, MLS_BLOCK_SIZE) == 0) {
			copies->current |= 1u << copy;
		}
		if (read && copy == MLS_COPY_SPARE) {
			copies->spare_in_use = inspect(found) != -ENODATA;
		}
	}
	return __builtin_popcount(A_AND_B & ~copies->current);
}

/* Durably writes a header, or zeroes if `block` is NULL. A refusal is noted, and is no error. */
static int
store(struct mls_header_copies *copies, enum mls_header_copy copy, const uint8_t *block)
{
	copies->current &= ~(1u << copy);
	copies->spare_in_use |= copy == MLS_COPY_SPARE;
	if (block) {
		memcpy(copies->buffer, block, MLS_BLOCK_SIZE);
	} else {
		memset(copies->buffer, 0, MLS_BLOCK_SIZE);
	}
	if (mls_disk_write_block(copies->disk, g_copies[copy].block, copies->buffer) != 0) {
		copies->refusing |= 1u << copy;
		return 0;
	}
	copies->refusing &= ~(1u << copy);
	copies->current |= block ? 1u << copy : 0;
	copies->spare_in_use &= block != NULL;
	return mls_disk_flush(copies->disk);
}

/* A copy under some older key got its floor when it fell behind, and must keep that one. */
static int
fence_off(struct mls_header_copies *copies, enum mls_header_copy copy, const uint8_t *volume_key)
{
	const bool superseded = copies->superseded >> copy & 1;
	uint8_t found[MLS_BLOCK_SIZE];
	int rc = mls_header_copy_read(copies, copy, found);

	if (superseded || rc != 0 || inspect(found) != -ENODATA) {
		copies->stale |= 1u << copy;
	}
	if (!superseded) {
		rc = rc != 0 ? -EBADMSG : mls_header_authenticate(found, volume_key);
		if (rc != 0) {
			return rc == -EBADMSG ? 0 : -EAGAIN;
		}
	}
	return mls_journal_write_floor(copies->journal, MLS_HEADER_FLOORS + copy, volume_key);
}

/* Brings every copy that is not current up to `block`, as far as the base lets it. */
static int
spread(struct mls_header_copies *copies, const uint8_t *block, const uint8_t *stale_volume_key)
{
	int rc = 0;

	copies->refusing = copies->stale = 0;
	for (unsigned copy = MLS_COPY_A; copy <= MLS_COPY_B && rc == 0; copy++) {
		rc = copies->current >> copy & 1 ? 0 : store(copies, copy, block);
	}
	if (rc == 0 && copies->refusing != 0 && !(copies->current & SPARE)) {
		rc = store(copies, MLS_COPY_SPARE, block);
	} else if (rc == 0 && copies->refusing == 0 && copies->spare_in_use) {
		rc = store(copies, MLS_COPY_SPARE, NULL);
	}
	if (rc == 0 && copies->current == 0) {
		return -EAGAIN;
	}
	for (unsigned copy = 0; copy < MLS_HEADER_COPIES && rc == 0; copy++) {
		rc = copies->refusing >> copy & 1 ? fence_off(copies, copy, stale_volume_key) : 0;
	}
	return rc;
}

int
mls_header_copies_mend(struct mls_header_copies *copies, const uint8_t *block,
		       const uint8_t *volume_key)
{
	/* The good copy may be in the base's cache only, if the last open ended there. */
	int rc = copies->current != A_AND_B ? mls_disk_flush(copies->disk) : 0;

	return rc != 0 ? rc : spread(copies, block, volume_key);
}

/*
 * With the spare, the present header is still kept twice while A holds one that may never commit.
 */
int
mls_header_copies_begin_change(struct mls_header_copies *copies, const uint8_t *present,
			       const uint8_t *next)
{
	int rc = copies->current & SPARE ? 0 : store(copies, MLS_COPY_SPARE, present);

	copies->superseded = copies->current;
	for (unsigned copy = MLS_COPY_A; copy <= MLS_COPY_B && rc == 0; copy++) {
		if ((copies->current & ~(1u << copy)) == 0) {
			continue;
		}
		rc = store(copies, copy, next);
		if (copies->current >> copy & 1) {
			copies->current = 1u << copy;
			return rc;
		}
	}
	return rc != 0 ? rc : -EAGAIN;
}

int
mls_header_copies_end_change(struct mls_header_copies *copies, const uint8_t *next,
			     const uint8_t *old_volume_key)
{
	return spread(copies, next, old_volume_key);
}

unsigned
mls_header_copies_missing(const struct mls_header_copies *copies)
{
	return __builtin_popcount(copies->refusing & A_AND_B);
}
