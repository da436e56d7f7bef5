/* SPDX-License-Identifier: BSD-3-Clause */

#include "device/mirror/mend.h"

#include "base/bitmap.h"
#include "device/mirror/transfer.h"

/* Masks have a bit for each block of the mending. */
struct mls_repair {
	struct mls_mirror *mirror;
	struct mls_mending *mending;
	LIST_ENTRY(mls_repair) link;
	/* The blocks that the volume has written or unmapped since; and those being repaired. */
	uint64_t overtaken;
	uint64_t writing;
	struct mls_device_request *held;

	/* By seat: its serial at the start, and what it gave and what of that is right. */
	uint64_t serials[MLS_MAX_MEMBERS];
	uint64_t read[MLS_MAX_MEMBERS];
	uint64_t right[MLS_MAX_MEMBERS];
	/* By block, the seat that gave the sound copy. */
	uint8_t source[MLS_MENDING_BLOCKS];

	struct mls_transfers group;
	unsigned transfer_count;
	/* For each seat and block. Then, likewise, the copies. */
	struct mls_transfer transfers[];
};

static uint8_t *
copy_at(struct mls_repair *repair, unsigned seat, uint32_t i)
{
	const uint32_t count = repair->mending->count;

	return (uint8_t *)&repair->transfers[(size_t)MLS_MAX_MEMBERS * count] +
	       mls_bytes(seat * count + i);
}

bool
mls_repairs_hold(struct mls_mirror *mirror, struct mls_device_request *request)
{
	struct mls_repair *repair;

	if (request->op != MLS_DEVICE_WRITE && request->op != MLS_DEVICE_UNMAP) {
		return false;
	}
	LIST_FOREACH(repair, &mirror->repairs, link) {
		uint64_t touched = 0;

		for (uint32_t i = 0; i < repair->mending->count; i++) {
			touched |= repair->mending->blocks[i] - request->block < request->count
					   ? mls_bit(i)
					   : 0;
		}
		repair->overtaken |= touched;
		if (touched & repair->writing) {
			request->next = repair->held;
			repair->held = request;
			return true;
		}
	}
	return false;
}

/* Starts a request for each run of adjacent blocks in `mask`, of up to `longest`. */
static void
start_runs(struct mls_repair *repair, enum mls_device_op op, unsigned seat, uint64_t mask,
	   uint32_t longest)
{
	const struct mls_mending *mending = repair->mending;

	for (uint32_t i = 0, run; i < mending->count; i += run) {
		struct mls_transfer *transfer = &repair->transfers[repair->transfer_count];

		run = 1;
		if (!(mask & mls_bit(i))) {
			continue;
		}
		while (run < longest && i + run < mending->count && mask & mls_bit(i + run) &&
		       mending->blocks[i + run] == mending->blocks[i] + run) {
			run++;
		}
		*transfer = (struct mls_transfer){.request = {.op = op,
							      .block = mending->blocks[i],
							      .count = run,
							      .buf = copy_at(repair, seat, i)},
						  .seat = &repair->mirror->seats[seat]};
		repair->transfer_count++;
		mls_transfer_start(repair->mirror, &repair->group, transfer);
	}
}

/* Waits, and adds to each seat's mask the blocks that it has read or written. */
static void
await_runs(struct mls_repair *repair, uint64_t *done)
{
	mls_transfers_wait(&repair->group);
	while (repair->transfer_count > 0) {
		const struct mls_transfer *transfer = &repair->transfers[--repair->transfer_count];
		const unsigned seat = transfer->seat - repair->mirror->seats;
		const size_t first = ((uint8_t *)transfer->request.buf - copy_at(repair, seat, 0)) /
				     MLS_BLOCK_SIZE;

		if (transfer->status == 0) {
			done[seat] |= UINT64_MAX >> (64 - transfer->request.count) << first;
		}
	}
}

static void
judge_block(struct mls_repair *repair, uint32_t i)
{
	struct mls_mending *mending = repair->mending;

	for (unsigned seat = 0; seat < MLS_MAX_MEMBERS && !(mending->found & mls_bit(i)); seat++) {
		if (repair->read[seat] & mls_bit(i)) {
			mending->readable |= mls_bit(i);
			mending->found |= mending->check(mending, i, copy_at(repair, seat, i))
						  ? mls_bit(i)
						  : 0;
			repair->source[i] = seat;
		}
	}
	for (unsigned seat = 0; seat < MLS_MAX_MEMBERS; seat++) {
		if (mending->found & repair->read[seat] & ~repair->right[seat] & mls_bit(i) &&
		    (seat == repair->source[i] ||
		     memcmp(copy_at(repair, seat, i), copy_at(repair, repair->source[i], i),
			    MLS_BLOCK_SIZE) == 0)) {
			repair->right[seat] |= mls_bit(i);
		}
	}
}

/* The second round reads one at a time what a failed run hid, and asks dropped members too. */
static void
read_copies(struct mls_repair *repair, bool second)
{
	const uint64_t all = UINT64_MAX >> (64 - repair->mending->count);

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		const struct mls_seat *seat = &repair->mirror->seats[i];

		if (mls_seat_is_in_use(seat) && (!second || repair->mending->count > 1)) {
			start_runs(repair, MLS_DEVICE_READ, i, all & ~repair->read[i],
				   second ? 1 : MLS_DEVICE_MAX_BLOCKS);
		} else if (second && seat->stats.state == MLS_MEMBER_FAILED) {
			start_runs(repair, MLS_DEVICE_READ, i, all & ~repair->mending->found, 1);
		}
	}
	await_runs(repair, repair->read);
	for (uint32_t i = 0; i < repair->mending->count; i++) {
		judge_block(repair, i);
		mls_fiber_pause();
	}
}

void
mls_mirror_blame(struct mls_mirror *mirror, struct mls_seat *seat, unsigned blocks)
{
	seat->stats.bad_blocks += blocks;
	/* What cannot be repaired now must be looked for later. */
	seat->suspicion += mirror->owner->may_repair(mirror) ? blocks : MLS_MUCH_SUSPICION;
	seat->shunned_until_ns = mls_thread_now(mirror->copies.thread) + MLS_SHUN_NS;
	mirror->owner->blamed(mirror, seat);
}

static void
note_writes(struct mls_mirror *mirror, struct mls_seat *seat, uint64_t wanted, uint64_t written)
{
	if (mls_seat_has_commits(seat)) {
		/* It stays, since it may have the only sound copy of other blocks. */
		seat->stats.repaired_blocks += __builtin_popcountll(written);
		seat->failed_repairs += __builtin_popcountll(wanted & ~written);
		return;
	}
	seat->stats.copied_blocks += __builtin_popcountll(written);
	if (wanted != written) {
		mls_mirror_drop(mirror, seat, "it failed a write");
	}
}

static uint64_t
maybe_volatile(const struct mls_repair *repair, const struct mls_seat *seat)
{
	const bool in_doubt =
		seat->stats.state == MLS_MEMBER_RESYNCING && seat->unflushed_since != 0;
	uint64_t mask = 0;

	for (uint32_t i = 0; in_doubt && i < repair->mending->count; i++) {
		if (mls_changed_since(&repair->mirror->changes, seat->unflushed_since,
				      repair->mending->blocks[i], 1)) {
			mask |= mls_bit(i);
		}
	}
	return mask;
}

static void
write_copies(struct mls_repair *repair)
{
	struct mls_mirror *mirror = repair->mirror;
	const struct mls_mending *mending = repair->mending;
	uint64_t wanted[MLS_MAX_MEMBERS] = {0};
	uint64_t written[MLS_MAX_MEMBERS] = {0};

	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		struct mls_seat *seat = &mirror->seats[i];
		const uint64_t bad = mending->found &
				     (~repair->right[i] | maybe_volatile(repair, seat)) &
				     ~repair->overtaken;

		if (bad == 0 || seat->serial != repair->serials[i] ||
		    !mls_seat_takes_writes(seat)) {
			continue;
		}
		if (mls_seat_has_commits(seat)) {
			mls_mirror_blame(mirror, seat, __builtin_popcountll(bad));
		}
		wanted[i] = mirror->owner->may_repair(mirror) ? bad : 0;
		for (uint64_t left = wanted[i]; left != 0; left &= left - 1) {
			const uint32_t at = __builtin_ctzll(left);

			memmove(copy_at(repair, i, at), copy_at(repair, repair->source[at], at),
				MLS_BLOCK_SIZE);
		}
		repair->writing |= wanted[i];
		start_runs(repair, MLS_DEVICE_WRITE, i, wanted[i], MLS_DEVICE_MAX_BLOCKS);
	}
	await_runs(repair, written);
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		if (wanted[i] != 0) {
			note_writes(mirror, &mirror->seats[i], wanted[i], written[i]);
		}
	}
	for (uint64_t left = repair->writing; left != 0; left &= left - 1) {
		mls_changes_note(&mirror->changes, mending->blocks[__builtin_ctzll(left)], 1);
	}
}

static int
run_repair(void *arg)
{
	struct mls_repair *repair = arg;
	struct mls_mirror *mirror = repair->mirror;
	bool unread = false;

	LIST_INSERT_HEAD(&mirror->repairs, repair, link);
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		repair->serials[i] = mirror->seats[i].serial;
	}
	read_copies(repair, false);
	for (unsigned i = 0; i < MLS_MAX_MEMBERS; i++) {
		unread |= mirror->seats[i].lane &&
			  (unsigned)__builtin_popcountll(repair->read[i]) < repair->mending->count;
	}
	if (unread) {
		read_copies(repair, true);
	}
	write_copies(repair);
	LIST_REMOVE(repair, link);
	while (repair->held) {
		struct mls_device_request *request = repair->held;

		repair->held = request->next;
		mirror->copies.queue.submit(&mirror->copies.queue, request);
	}
	return 0;
}

void
mls_mirror_mend(struct mls_copies *copies, struct mls_mending *mending)
{
	const size_t each = MLS_MAX_MEMBERS * (sizeof(struct mls_transfer) + MLS_BLOCK_SIZE);
	struct mls_repair *repair;

	mending->found = mending->readable = 0;
	repair = mending->count > 0 ? malloc(sizeof(*repair) + mending->count * each) : NULL;
	if (!repair) {
		return;
	}
	*repair = (struct mls_repair){.mirror = MLS_CONTAINER(copies, struct mls_mirror, copies),
				      .mending = mending};
	if (mls_fiber_thread() == copies->thread) {
		run_repair(repair);
	} else {
		mls_fiber_call(copies->thread, run_repair, repair);
	}
	free(repair);
}
