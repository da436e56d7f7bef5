/* SPDX-License-Identifier: BSD-3-Clause */

#include "l1_logstore/reader.h"

#include "base/secret.h"

/* The delay doubles with each try. */
#define TRIES 5u
#define RETRY_DELAY_NS MLS_MS

/* A decrypted block, and which one it is. Log ids start from 1. */
struct held_block {
	uint64_t log_id;
	uint64_t index;
	uint8_t *plain;
};

/* In secret memory. */
struct mls_reader {
	uint8_t plain[MLS_MAX_LOG_LEVELS][MLS_BLOCK_SIZE];
	/* The block that was last opened, as it should be on the base. */
	uint8_t sealed[MLS_BLOCK_SIZE];
	uint8_t copy[MLS_BLOCK_SIZE];
	struct mls_aead aead;
	/* The last data block that mls_read used, and the last node of each level. */
	struct held_block held[MLS_MAX_LOG_LEVELS];

	struct mls_disk *disk;
	struct mls_node_cache *cache;
	/* Fit for I/O: one block for single reads, then the window. */
	uint8_t *buffer;
	uint32_t window_size;
	uint64_t window_log_id;
	uint64_t window_start;
	uint64_t window_end;
	/* Whoever verifies decides what is to be moved. */
	bool verifying;
	const uint8_t *supplied;
	uint64_t supplied_start;
	uint8_t *sums;
};

struct mls_reader *
mls_reader_create(struct mls_disk *disk, struct mls_node_cache *cache, uint32_t window)
{
	struct mls_reader *reader = mls_secret_alloc(sizeof(*reader));

	if (!reader) {
		return NULL;
	}
	reader->disk = disk;
	reader->cache = cache;
	reader->window_size = window;
	reader->buffer = mls_disk_alloc(disk, 1 + (uint64_t)window);
	if (!reader->buffer) {
		mls_reader_destroy(reader);
		return NULL;
	}
	for (unsigned level = 0; level < MLS_MAX_LOG_LEVELS; level++) {
		reader->held[level].plain = reader->plain[level];
	}
	return reader;
}

void
mls_reader_destroy(struct mls_reader *reader)
{
	if (reader) {
		mls_disk_free(reader->disk, reader->buffer);
		mls_secret_free(reader, sizeof(*reader));
	}
}

void
mls_reader_supply(struct mls_reader *reader, uint64_t position, const uint8_t *blocks)
{
	reader->supplied = blocks;
	reader->supplied_start = position;
}

static bool
in_window(const struct mls_reader *reader, const struct mls_log *log, uint64_t position)
{
	return reader->window_log_id == log->id && position >= reader->window_start &&
	       position < reader->window_end;
}

/* A failure leaves the window empty, and the blocks are then read one by one. */
static void
fill_window(struct mls_reader *reader, const struct mls_log *log, uint64_t position, uint32_t ahead)
{
	uint64_t written = mls_log_end(log);
	uint64_t run = mls_min(mls_min(ahead, reader->window_size), written - position);
	uint64_t address = mls_log_address(log, position, &run);

	reader->window_log_id = 0;
	if (mls_disk_read(reader->disk, address, run, reader->buffer + MLS_BLOCK_SIZE) == 0) {
		reader->window_log_id = log->id;
		reader->window_start = position;
		reader->window_end = position + run;
	}
}

/* Reads one block to the start of the buffer. */
static int
read_position(struct mls_reader *reader, const struct mls_log *log, uint64_t position)
{
	uint64_t run = 1;

	return mls_disk_read(reader->disk, mls_log_address(log, position, &run), 1, reader->buffer);
}

/* A private copy of that block. */
static const uint8_t *
fetched(struct mls_reader *reader)
{
	mls_copy_exposed(reader->copy, reader->buffer, MLS_BLOCK_SIZE);
	return reader->copy;
}

static bool
open_sealed(struct mls_reader *reader, const uint8_t *entry, uint8_t *out)
{
	mls_aead_init(&reader->aead, entry);
	return mls_aead_open(&reader->aead, &mls_aead_single_use, out, reader->sealed,
			     MLS_BLOCK_SIZE, entry + MLS_KEY_SIZE);
}

/* One try at one copy. A second try goes to the base, whatever the window holds. */
static int
open_copy(struct mls_reader *reader, const struct mls_log *log, uint64_t position, bool first_try,
	  const uint8_t *entry, uint8_t *out)
{
	const uint8_t *sealed = reader->buffer;

	if (reader->supplied && position >= reader->supplied_start) {
		sealed = reader->supplied + mls_bytes(position - reader->supplied_start);
	} else if (first_try && in_window(reader, log, position)) {
		sealed += mls_bytes(1 + position - reader->window_start);
	} else if (read_position(reader, log, position) != 0) {
		return -EIO;
	}
	mls_copy_exposed(reader->sealed, sealed, MLS_BLOCK_SIZE);
	if (open_sealed(reader, entry, out)) {
		return 0;
	}
	mls_count(&reader->disk->failed_checks, first_try);
	return -EBADMSG;
}

/* If the log moves or its parity advances meanwhile, this may fail, and the next try succeeds. */
static bool
rebuild(struct mls_reader *reader, const struct mls_log *log, uint64_t position,
	const uint8_t *entry, uint8_t *out)
{
	const uint64_t end = log->parity.present ? log->parity.written.end : 0;

	if (position >= end ||
	    mls_disk_read(reader->disk, mls_parity_address(&log->parity, position), 1,
			  reader->buffer) != 0) {
		return false;
	}
	mls_copy_exposed(reader->sealed, reader->buffer, MLS_BLOCK_SIZE);
	for (uint64_t other = position % MLS_COLUMNS; other < end; other += MLS_COLUMNS) {
		if (other == position) {
			continue;
		}
		if (read_position(reader, log, other) != 0) {
			return false;
		}
		mls_block_xor(reader->sealed, fetched(reader));
	}
	return open_sealed(reader, entry, out);
}

static int
made_up_for(const struct mls_reader *reader, const struct mls_log *log)
{
	if (!reader->verifying) {
		mls_log_flag_damage(log);
	}
	return 0;
}

/* A block of a mirror, and its entry or else what it must equal. */
struct wanted {
	struct mls_mending mending;
	struct mls_reader *reader;
	const uint8_t *entry;
	uint8_t *out;
};

static bool
check_copy(struct mls_mending *mending, uint32_t i, const uint8_t *copy)
{
	const struct wanted *wanted = MLS_CONTAINER(mending, struct wanted, mending);

	if (!wanted->entry) {
		return memcmp(copy, wanted->reader->sealed, MLS_BLOCK_SIZE) == 0;
	}
	memcpy(wanted->reader->sealed, copy, MLS_BLOCK_SIZE);
	return open_sealed(wanted->reader, wanted->entry, wanted->out);
}

/* As open_copy, from a member that is right; repairs the rest. With no entry, by `sealed`. */
static int
mend(struct mls_reader *reader, uint64_t address, const uint8_t *entry, uint8_t *out)
{
	struct mls_copies *copies = mls_disk_copies(reader->disk);
	struct wanted wanted = {
		{.count = 1, .blocks = {address}, .check = check_copy}, reader, entry, out};

	copies->mend(copies, &wanted.mending);
	return wanted.mending.found ? 0 : wanted.mending.readable ? -EBADMSG : -EIO;
}

static int
mend_position(struct mls_reader *reader, const struct mls_log *log, uint64_t position,
	      const uint8_t *entry, uint8_t *out)
{
	uint64_t run = 1;

	return mend(reader, mls_log_address(log, position, &run), entry, out);
}

static int
open_any_copy(struct mls_reader *reader, const struct mls_log *log, uint64_t position,
	      unsigned copies, const uint8_t *entry, uint8_t *out)
{
	for (unsigned try = 0; try < TRIES; try++) {
		bool unreadable = false;

		for (unsigned copy = 0; copy < copies; copy++) {
			int rc = open_copy(reader, log, position + copy, try == 0, entry, out);

			if (rc != 0 && mls_disk_copies(reader->disk)) {
				rc = mend_position(reader, log, position + copy, entry, out);
			}

			if (rc == 0) {
				return copy == 0 ? 0 : made_up_for(reader, log);
			}
			unreadable |= rc == -EIO;
		}
		/* One misread is cheaper to repeat than to rebuild. */
		for (unsigned copy = 0; try > 0 && copy < copies; copy++) {
			if (rebuild(reader, log, position + copy, entry, out)) {
				return made_up_for(reader, log);
			}
		}
		if (unreadable) {
			if (!mls_disk_answers(reader->disk, reader->buffer)) {
				return -EIO;
			}
			mls_fiber_sleep(RETRY_DELAY_NS << try);
		}
	}
	return -EBADMSG;
}

static bool
in_frontier(const struct mls_log *log, unsigned level, uint64_t index)
{
	return index / log->fanout == mls_log_entries(log, level + 1, mls_log_blocks(log));
}

/* A node that is in memory, or NULL. It may be used until the next wait. */
static const uint8_t *
known_node(struct mls_reader *reader, const struct mls_log *log, unsigned level, uint64_t index)
{
	const struct held_block *held = &reader->held[level];
	const uint8_t *node = NULL;

	if (reader->cache) {
		node = mls_cache_get(&reader->cache->pages, mls_log_node_slot(log, level, index));
		reader->cache->hits += node != NULL;
	}
	if (!node && held->log_id == log->id && held->index == index) {
		node = held->plain;
	}
	return node;
}

static bool
known_entry(struct mls_reader *reader, const struct mls_log *log, unsigned level, uint64_t index,
	    uint8_t *entry)
{
	const uint8_t *node;

	if (in_frontier(log, level, index)) {
		memcpy(entry, mls_log_frontier(log, level, index), MLS_ENTRY_SIZE);
		return true;
	}
	node = known_node(reader, log, level + 1, index / log->fanout);
	if (node) {
		memcpy(entry, node + index % log->fanout * MLS_ENTRY_SIZE, MLS_ENTRY_SIZE);
	}
	return node != NULL;
}

static int
load_node(struct mls_reader *reader, const struct mls_log *log, unsigned level, uint64_t index,
	  const uint8_t *entry)
{
	struct held_block *held = &reader->held[level];
	int rc;

	held->log_id = 0;
	rc = open_any_copy(reader, log, mls_log_position(log, level, index), 2, entry, held->plain);
	if (rc != 0) {
		return rc;
	}
	held->log_id = log->id;
	held->index = index;
	if (reader->cache) {
		uint8_t *page = mls_cache_take(&reader->cache->pages);

		memcpy(page, held->plain, MLS_BLOCK_SIZE);
		mls_cache_put(&reader->cache->pages, page, mls_log_node_slot(log, level, index));
		reader->cache->misses++;
	}
	return 0;
}

/* Climbs to the nearest entry that is in memory, and reads the nodes on the way back. */
static int
find_entry(struct mls_reader *reader, const struct mls_log *log, unsigned level, uint64_t index,
	   uint8_t *entry)
{
	uint64_t path[MLS_MAX_LOG_LEVELS];
	unsigned at = level;

	path[at] = index;
	while (!known_entry(reader, log, at, path[at], entry)) {
		path[at + 1] = path[at] / log->fanout;
		at++;
	}
	for (; at > level; at--) {
		int rc = load_node(reader, log, at, path[at], entry);

		if (rc != 0) {
			return rc;
		}
		memcpy(entry, reader->held[at].plain + path[at - 1] % log->fanout * MLS_ENTRY_SIZE,
		       MLS_ENTRY_SIZE);
	}
	return 0;
}

int
mls_read_entry(struct mls_reader *reader, const struct mls_log *log, uint64_t index, uint8_t *entry)
{
	assert(index < mls_log_blocks(log));
	return find_entry(reader, log, 0, index, entry);
}

int
mls_read_block(struct mls_reader *reader, const struct mls_log *log, uint64_t index, uint32_t ahead,
	       uint8_t *out)
{
	uint64_t position = mls_log_position(log, 0, index);
	uint8_t entry[MLS_ENTRY_SIZE];
	int rc;

	assert(index < mls_log_blocks(log));
	rc = find_entry(reader, log, 0, index, entry);
	if (rc != 0) {
		return rc;
	}
	if (ahead > 1 && reader->window_size > 1 && !in_window(reader, log, position)) {
		fill_window(reader, log, position, ahead);
	}
	return open_any_copy(reader, log, position, log->copies, entry, out);
}

/* A data block (level 0) or a node. */
struct item {
	unsigned level;
	uint64_t index;
};

/* Goes on to the node that an item completes. False if there is none. */
static bool
climb(const struct mls_log *log, struct item *item)
{
	bool completes = (item->index + 1) % log->fanout == 0;

	*item = (struct item){item->level + 1, item->index / log->fanout};
	return completes;
}

static unsigned
copies_of(const struct mls_log *log, struct item item)
{
	return item.level == 0 ? log->copies : 2;
}

/* Finds an item's entry, and fetches the item with those after it. */
static int
approach(struct mls_reader *reader, const struct mls_log *log, struct item item, uint8_t *entry)
{
	const uint64_t position = mls_log_position(log, item.level, item.index);
	int rc = find_entry(reader, log, item.level, item.index, entry);

	if (rc == 0 && (position == 0 || !in_window(reader, log, position))) {
		fill_window(reader, log, position, MLS_READ_AHEAD);
	}
	return rc;
}

/* Visits a block, which it leaves in `held[0].plain`, and the nodes that it completes. */
static int
visit_block(struct mls_reader *reader, const struct mls_log *log, uint64_t index,
	    mls_log_visitor *visit, void *arg)
{
	uint64_t position = mls_log_position(log, 0, index);
	struct item item = {0, index};
	uint8_t entry[MLS_ENTRY_SIZE];
	int rc;

	reader->held[0].log_id = 0;
	do {
		const unsigned copies = copies_of(log, item);

		rc = approach(reader, log, item, entry);
		if (rc == 0) {
			rc = open_any_copy(reader, log, position, copies, entry,
					   item.level == 0 ? reader->held[0].plain : reader->copy);
		}
		for (unsigned copy = 0; copy < copies && rc == 0; copy++) {
			rc = visit(arg, position++, reader->sealed);
		}
	} while (rc == 0 && climb(log, &item));
	mls_wipe(entry, sizeof(entry));
	return rc;
}

int
mls_reader_walk(struct mls_reader *reader, const struct mls_log *log, mls_log_visitor *visit,
		void *arg)
{
	int rc = 0;

	for (uint64_t index = 0; index < mls_log_blocks(log) && rc == 0; index++) {
		rc = visit_block(reader, log, index, visit, arg);
		mls_fiber_pause();
	}
	return rc;
}

static int
add_to_sums(void *sums, uint64_t position, const uint8_t *sealed)
{
	mls_block_xor(mls_parity_sum(sums, position), sealed);
	return 0;
}

int
mls_reader_sum(struct mls_reader *reader, const struct mls_log *log, uint8_t **sums)
{
	uint8_t *made = mls_parity_new_sums();
	int rc = made ? mls_reader_walk(reader, log, add_to_sums, made) : -ENOMEM;

	if (rc != 0) {
		free(made);
		return rc;
	}
	*sums = made;
	return 0;
}

void
mls_reader_sum_reads(struct mls_reader *reader, uint8_t *sums)
{
	reader->sums = sums;
	reader->held[0].log_id = 0;
}

int
mls_read(struct mls_reader *reader, const struct mls_log *log, uint64_t offset, size_t len,
	 void *out)
{
	struct held_block *held = &reader->held[0];
	uint8_t *to = out;

	assert(offset + len <= log->length);
	while (len > 0) {
		uint64_t index = offset / MLS_BLOCK_SIZE;
		size_t skip = offset % MLS_BLOCK_SIZE;
		size_t taken = mls_min(len, MLS_BLOCK_SIZE - skip);
		bool in_tail = index == mls_log_blocks(log);

		if (!in_tail && (held->log_id != log->id || held->index != index)) {
			int rc = reader->sums ? visit_block(reader, log, index, add_to_sums,
							    reader->sums)
					      : mls_read_block(reader, log, index, MLS_READ_AHEAD,
							       held->plain);

			held->log_id = rc == 0 ? log->id : 0;
			held->index = index;
			if (rc != 0) {
				return rc;
			}
			mls_fiber_pause();
		}
		memcpy(to, (in_tail ? mls_log_tail(log) : held->plain) + skip, taken);
		to += taken;
		offset += taken;
		len -= taken;
	}
	return 0;
}

static bool
parity_is_right(struct mls_reader *reader, const struct mls_log *log, uint64_t position,
		uint8_t *made)
{
	const struct mls_parity *parity = &log->parity;
	const uint64_t address = mls_parity_address(parity, position);
	uint8_t *sums = made ? made : parity->sums;

	if (!sums) {
		return true;
	}
	memcpy(reader->sealed, mls_parity_sum(sums, position), MLS_BLOCK_SIZE);
	if (mls_disk_copies(reader->disk)) {
		return mend(reader, address, NULL, NULL) == 0;
	}
	return mls_disk_read(reader->disk, address, 1, reader->buffer) == 0 &&
	       memcmp(fetched(reader), reader->sealed, MLS_BLOCK_SIZE) == 0;
}

/* A log that cannot be summed has bad blocks of its own, which count for it. */
static unsigned
count_bad_parity(struct mls_reader *reader, const struct mls_log *log)
{
	const struct mls_parity *parity = &log->parity;
	const uint64_t end = mls_log_end(log);
	uint8_t *made = NULL;
	unsigned bad = 0;

	if (!parity->present || (!parity->sums && mls_reader_sum(reader, log, &made) != 0)) {
		return 0;
	}
	/* A column that has grown since is about to get new parity. */
	for (uint64_t position = end - mls_min(end, MLS_COLUMNS);
	     parity->present && position < parity->written.end; position++) {
		bad += !parity_is_right(reader, log, position, made) && parity->present;
	}
	free(made);
	return bad;
}

unsigned
mls_reader_verify(struct mls_reader *reader, const struct mls_log *log, uint64_t index)
{
	struct item item = {0, index};
	uint8_t entry[MLS_ENTRY_SIZE];
	unsigned bad;

	reader->verifying = true;
	bad = index == 0 ? count_bad_parity(reader, log) : 0;
	reader->held[0].log_id = 0;
	do {
		uint64_t position = mls_log_position(log, item.level, item.index);
		bool reachable = approach(reader, log, item, entry) == 0;

		for (unsigned copy = 0; copy < copies_of(log, item); copy++) {
			uint8_t *out = reader->held[0].plain;

			bad += !reachable ||
			       (mls_disk_copies(reader->disk)
					? mend_position(reader, log, position + copy, entry, out)
					: open_copy(reader, log, position + copy, true, entry,
						    out)) != 0;
		}
	} while (climb(log, &item));
	mls_wipe(entry, sizeof(entry));
	reader->verifying = false;
	return bad;
}
