/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The marker makes blkid report the base as occupied, so that a script which formats empty devices
 * leaves it alone. blkid knows a fixed list of signatures. The marker is that of a secondary LUKS2
 * header, with a checksum that is not valid, so cryptsetup finds nothing to open or to repair.
 * Nothing that the engine does depends on its content.
 */

#ifndef MLS_VOLUME_MARKER_H
#define MLS_VOLUME_MARKER_H

#include "base/util.h"

#define MLS_MARKER_BLOCK 4u

void mls_marker_encode(const uint8_t *uuid, uint8_t *block);

#endif
