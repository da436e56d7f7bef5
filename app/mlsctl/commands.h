/* SPDX-License-Identifier: BSD-3-Clause */

/* One function for each command. main has parsed the options and begun the session. */

#ifndef MLSCTL_COMMANDS_H
#define MLSCTL_COMMANDS_H

#include "ctl.h"

int command_keygen(struct ctl *ctl);
int command_format(struct ctl *ctl);
int command_grow(struct ctl *ctl);
int command_info(struct ctl *ctl);
int command_check(struct ctl *ctl);
int command_add_key(struct ctl *ctl);
int command_remove_key(struct ctl *ctl);
int command_rekey(struct ctl *ctl);
int command_erase(struct ctl *ctl);
int command_import(struct ctl *ctl);
int command_export(struct ctl *ctl);

#endif
