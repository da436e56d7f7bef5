/* SPDX-License-Identifier: BSD-3-Clause */

#include "l2_index/salvage/wal_scan.h"

#include "base/util.h"

/* Every frame and every item is a multiple of this long. */
#define WORD 4u

/* Bytes of the WAL that were read, between two gaps. */
struct span {
	const uint8_t *start;
	const uint8_t *end;
	/* The log ends here, so the last frame must be whole. */
	bool last;
	const struct mls_wal_limits *limits;
	struct mls_memtable *memtable;
	struct mls_wal_loss *loss;
};

static void
note_gap(const struct span *span, uint64_t bytes)
{
	/* A record may reach into the gap from each side. */
	span->loss->records += bytes / MLS_RECORD_SIZE + 2;
	span->loss->entries_before = span->memtable->count;
}

static bool
is_item(const struct span *span, const uint8_t *at, size_t size)
{
	const struct mls_wal_limits *limits = span->limits;

	if (size == MLS_BLOCK_REF_SIZE) {
		return limits->is_block_ref(limits->arg, mls_load(at, 8));
	}
	if (!mls_record_fits_wal(at, limits->key_limit)) {
		return false;
	}
	if (mls_record_kind(at) == MLS_PUT) {
		return limits->is_block_ref(limits->arg, mls_record_word(at));
	}
	/* A snapshot's record of holes has sixteen bytes of value. */
	size -= at[0] == MLS_LOST && mls_record_key(at) >= MLS_SLOT_KEYS ? 16 : 0;
	return mls_is_zero(at + MLS_RECORD_SIZE + MLS_HEAD_SIZE - size, size - MLS_HEAD_SIZE);
}

static void
keep_record(const struct span *span, const uint8_t *at)
{
	if (span->memtable->count < span->memtable->capacity) {
		mls_memtable_add(span->memtable, (const struct mls_record *)at, 1);
	} else {
		note_gap(span, 0);
	}
}

/* Whether the span is valid frames from `at` on. With `keep`, their records go to the memtable. */
static bool
parse_frames(const struct span *span, const uint8_t *at, bool keep)
{
	while (span->end - at >= MLS_FRAME_SIZE) {
		const uint8_t type = at[0];
		const size_t size =
			type == MLS_FRAME_ENTRIES ? MLS_RECORD_SIZE : MLS_BLOCK_REF_SIZE;
		const ptrdiff_t head = MLS_FRAME_SIZE + (type == MLS_FRAME_SETTLED ? WORD : 0);
		uint64_t count = mls_load(at + 1, 3);

		if (type < MLS_FRAME_ENTRIES || type > MLS_FRAME_MERGED) {
			return false;
		}
		if (span->end - at < head) {
			return !span->last;
		}
		for (at += head; count > 0; count--, at += size) {
			if ((size_t)(span->end - at) < size) {
				return !span->last;
			}
			if (!is_item(span, at, size)) {
				return false;
			}
			if (keep && type == MLS_FRAME_ENTRIES) {
				keep_record(span, at);
			}
		}
		mls_fiber_pause();
	}
	return at == span->end;
}

/*
 * Supposes that from `at` on the span is items of `size`, the rest of a frame. Returns where they
 * end, or NULL if that cannot be so.
 */
static const uint8_t *
end_of_items(const struct span *span, const uint8_t *at, size_t size)
{
	for (; !parse_frames(span, at, false); at += size) {
		if ((size_t)(span->end - at) < size) {
			return span->last ? NULL : span->end;
		}
		if (!is_item(span, at, size)) {
			return NULL;
		}
	}
	return at;
}

/* Keeps the records that come before the span's first frame, and returns where that starts. */
static const uint8_t *
resynchronise(const struct span *span)
{
	/* Block references go first: a few of them can pass for a record, but not the reverse. */
	static const size_t sizes[] = {MLS_BLOCK_REF_SIZE, MLS_RECORD_SIZE};
	const size_t len = span->end - span->start;
	const uint8_t *at;

	for (size_t i = 0; i < MLS_COUNT_OF(sizes); i++) {
		for (size_t skip = 0; skip < sizes[i] && skip <= len; skip += WORD) {
			const uint8_t *end = end_of_items(span, span->start + skip, sizes[i]);

			if (!end) {
				continue;
			}
			for (at = span->start + skip;
			     sizes[i] == MLS_RECORD_SIZE && end - at >= MLS_RECORD_SIZE;
			     at += MLS_RECORD_SIZE) {
				keep_record(span, at);
			}
			return end;
		}
	}
	/* What is left is the rest of the note, whose bytes mean nothing to this layer. */
	for (at = span->start; at < span->end && !parse_frames(span, at, false);) {
		at += mls_min(WORD, span->end - at);
	}
	note_gap(span, at - span->start);
	return at;
}

static void
scan_first_span(const struct span *span)
{
	const size_t len = span->end - span->start;

	if (len >= MLS_FRAME_SIZE && span->start[0] == MLS_FRAME_NOTE) {
		const uint8_t *frames =
			span->start + mls_min(MLS_FRAME_SIZE + mls_load(span->start + 1, 3), len);

		if (parse_frames(span, frames, false)) {
			parse_frames(span, frames, true);
			return;
		}
	}
	/* It is authentic, and yet no WAL. */
	note_gap(span, len);
}

int
mls_wal_scan(struct mls_reader *reader, const struct mls_log *log,
	     const struct mls_wal_limits *limits, struct mls_memtable *memtable,
	     struct mls_wal_loss *loss)
{
	uint8_t *bytes = malloc(log->length + 1);
	struct span span = {.start = bytes, .limits = limits, .memtable = memtable, .loss = loss};
	int rc = bytes ? 0 : -ENOMEM;

	*loss = (struct mls_wal_loss){0};
	for (uint64_t offset = 0; rc == 0 && offset < log->length; offset += MLS_BLOCK_SIZE) {
		const size_t len = mls_min(log->length - offset, MLS_BLOCK_SIZE);

		rc = mls_read(reader, log, offset, len, bytes + offset);
		span.last = rc == 0 && offset + len == log->length;
		if (rc != -EBADMSG && !span.last) {
			continue;
		}
		span.end = bytes + (span.last ? log->length : offset);
		if (span.end > span.start && span.start == bytes) {
			scan_first_span(&span);
		} else if (span.end > span.start) {
			parse_frames(&span, resynchronise(&span), true);
		}
		if (rc == -EBADMSG) {
			note_gap(&span, len);
			span.start = bytes + offset + len;
			rc = 0;
		}
	}
	free(bytes);
	return rc;
}
