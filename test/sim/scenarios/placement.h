/* SPDX-License-Identifier: BSD-3-Clause */

/* Each placement, the change between them, and defragmentation. */

#ifndef SIM_SCENARIOS_PLACEMENT_H
#define SIM_SCENARIOS_PLACEMENT_H

/* clang-format off */
#define PLACEMENT_SCENARIOS(X) \
	X(place_gaps, "with `gaps`, a full volume under load moves nothing, whatever the base") \
	X(place_segments, "with `segments`, requests stay large, and a crash at each write keeps the last flush") \
	X(place_auto, "`auto` follows the base's limits within seconds, and a crash in a change loses nothing") \
	X(place_faults, "a cleaner that cannot read or write stops no host, and gives nothing up") \
	X(defrag, "defragmentation restores order at its rate, loses to hosts' writes, and survives crashes") \
	X(defrag_faults, "defragmentation waits out an outage, and leaves a damaged block where it is") \
	X(defrag_unasked, "a quiet volume orders what hosts keep reading in order, and nothing else")
/* clang-format on */

#endif
