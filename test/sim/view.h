/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading back a volume at rest. Garbage ends the run, as does a failure on an honest base. */

#ifndef SIM_VIEW_H
#define SIM_VIEW_H

#include "sim/world.h"

/* One view in this many reads every block. The others read the latest changes and a sample. */
extern unsigned g_full_view_odds;

struct view view_all(struct world *world);
/* Everything, or a part, by g_full_view_odds. */
struct view view_some(struct world *world);
/* The same blocks as in `first`, which must hold the same. */
void view_require_same(struct world *world, const struct view *first);
void view_free(struct view *view);

/* In 4 KiB blocks. */
uint64_t view_count_failed(const struct world *world, const struct view *view);
bool view_block_failed(const struct world *world, const struct view *view, uint64_t block);

/* Ends the run unless the view is a prefix of the writes that includes the last flush. */
void view_require_flushed(const struct world *world, const struct view *view);

/* Ends the run unless the view is some prefix of the world's writes, or of a relative's. */
void view_require_prefix(const struct world *world, const struct view *view);

/* Ends the run unless the view has every write that was acknowledged. */
void view_require_current(struct world *world, const struct view *view);

/* After an open: reads everything, judges it, and has the model go on from it. */
void view_resume(struct world *world);

#endif
