/* SPDX-License-Identifier: BSD-3-Clause */

/* What a salvage gets out of a volume with too much damage. */

#ifndef SIM_SCENARIOS_SALVAGE_H
#define SIM_SCENARIOS_SALVAGE_H

/* clang-format off */
#define SALVAGE_SCENARIOS(X) \
	X(salvage_wal, "a lost block of the WAL costs a salvage only its records, and it says so") \
	X(salvage_tables, "a lost block of a table costs a salvage only its records, and it says so") \
	X(salvage_wreck, "whatever is destroyed, the verdicts and the totals of a salvage are true") \
	X(salvage_bad_sectors, "a salvage goes past blocks that cannot be read, and retries them first") \
	X(salvage_epochs, "a salvage goes past lost data keys, and past a lost lineage") \
	X(salvage_journal, "a salvage from a journal that was cut calls nothing current")
/* clang-format on */

#endif
