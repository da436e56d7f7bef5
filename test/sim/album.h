/* SPDX-License-Identifier: BSD-3-Clause */

/* The model of a volume's snapshots: which of them must be there, and what each holds. */

#ifndef SIM_ALBUM_H
#define SIM_ALBUM_H

#include "mls/snapshot.h"
#include "sim/world.h"

#define ALBUM_ROOM 256u

enum presence {
	MUST_BE_THERE,
	/* It is being taken or deleted, or was dropped and a crash may undo that. */
	MAY_BE_THERE,
	MUST_BE_GONE,
};

struct picture {
	char name[MLS_SNAPSHOT_NAME_SIZE];
	enum presence presence;
	bool keep;
	/* With no stamps while it is being taken under load. */
	struct view view;
};

struct album {
	/* Oldest first. */
	struct picture pictures[ALBUM_ROOM];
	unsigned count;
	/* Space may run short, so the oldest that is not kept may go. */
	bool tight;
};

/* Gives the world an album, which its copies look at too. Destroy it before the world. */
struct album *album_create(struct world *world);
void album_destroy(struct world *world);

/* Adds a picture that may be there, and has no view yet. */
struct picture *album_add(struct album *album, bool keep);
/* Takes a snapshot of a volume at rest. NULL if the index has no room, as it may if `tight`. */
struct picture *album_take(struct world *world, bool keep);
void album_delete(struct world *world, struct picture *picture);
/* Returns the call's status. Each crash point is tried if `crashes`. The model follows. */
int album_revert(struct world *world, const struct picture *picture, bool crashes);

/* Of those that must be there: how many, and the n-th. */
unsigned album_count(const struct album *album);
struct picture *album_nth(struct album *album, unsigned n);
/* No fewer than the blocks that the pictures hold beside a live view. */
uint64_t album_blocks(const struct world *world, const struct view *live);

/* Reads all of a snapshot, as large as the volume is now. */
struct view album_view(struct world *world, const char *name);
/* Whether they hold the same, where `view` could be read. Either may have grown by zeroes. */
bool views_agree(const struct view *view, const struct view *expected);
/* Gives the world a new model, of a volume that holds this view and is flushed. */
void album_restart_model(struct world *world, const struct view *view);

/* Ends the run unless the volume has the right snapshots. Reads them all, or one at random. */
void album_require(struct world *world, bool all);
/* Opens a sound, read-only volume again for a salvage, which must give this view. */
void album_require_salvage(struct world *world, const struct view *view);
/* Notes which snapshots were dropped, and returns how many. */
unsigned album_note_drops(struct world *world);

#endif
