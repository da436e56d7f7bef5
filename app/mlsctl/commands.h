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
int command_defrag(struct ctl *ctl);
int command_erase(struct ctl *ctl);
int command_import(struct ctl *ctl);
int command_export(struct ctl *ctl);
int command_add_mirror(struct ctl *ctl);
int command_remove_mirror(struct ctl *ctl);
int command_snapshot(struct ctl *ctl);
int command_snapshots(struct ctl *ctl);
int command_delete_snapshot(struct ctl *ctl);
int command_revert(struct ctl *ctl);
int command_send(struct ctl *ctl);
int command_receive(struct ctl *ctl);
int command_open(struct ctl *ctl);
int command_close(struct ctl *ctl);
int command_status(struct ctl *ctl);
int command_table(struct ctl *ctl);
int command_start(struct ctl *ctl);

/* The same commands on an open volume; served/online.h has what they share. */
int online_info(struct ctl *ctl);
int online_check(struct ctl *ctl);
int online_grow(struct ctl *ctl);
int online_add_key(struct ctl *ctl);
int online_remove_key(struct ctl *ctl);
int online_rekey(struct ctl *ctl);
int online_snapshot(struct ctl *ctl);
int online_snapshots(struct ctl *ctl);
int online_delete_snapshot(struct ctl *ctl);
int online_send(struct ctl *ctl);
int online_add_mirror(struct ctl *ctl);
int online_remove_mirror(struct ctl *ctl);
int online_defrag(struct ctl *ctl);

/* What a command says in both of its forms. */
#define REVOCATION_ADVICE                                                                          \
	"to revoke the key, run \"mlsctl rekey\": until then, with an old copy of the header, it " \
	"still decrypts everything"
#define REKEY_IS_STUCK                                                                             \
	"some blocks cannot be read, and keep their old key: \"mlsctl check\" lists them"

#endif
