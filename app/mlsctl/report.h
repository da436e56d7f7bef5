/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The result of a command: fields that it adds to `ctl->report`, and that main prints at the end as
 * JSON or as text. A field whose name ends in "_bytes" is printed as a size.
 */

#ifndef MLSCTL_REPORT_H
#define MLSCTL_REPORT_H

#include "ctl.h"

/* A JSON string of any bytes. What is not UTF-8 becomes "?". */
json_t *json_text(const char *text);

void report_number(struct ctl *ctl, const char *name, uint64_t value);
void report_flag(struct ctl *ctl, const char *name, bool value);
void report_text(struct ctl *ctl, const char *name, const char *text);

/* Adds a field whose value is not known: null in JSON, and "unknown" in text. */
void report_unknown(struct ctl *ctl, const char *name);

/* Adds an empty list and returns it. The report owns the list. */
json_t *report_list(struct ctl *ctl, const char *name);

/* Appends a range to a list, and merges it with the last one if they are adjacent. */
void report_range(json_t *list, struct mls_range range);

/* Adds the fields of a volume's header. */
void report_header(struct ctl *ctl, const struct mls_info *info, const struct mls_slot_info *kinds);

/* A new entry for a list: the number and the name of a slot. */
json_t *report_slot(const struct mls_info *info, int slot);

/* Adds the header, the receipt and the members of the open volume. */
void report_volume(struct ctl *ctl);

void report_print(struct ctl *ctl);

#endif
