/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What mls_serve and mlsctl must agree on. mlsctl sets the kernel's device up; mls_serve serves it.
 */

#ifndef MLS_SERVE_PROTOCOL_H
#define MLS_SERVE_PROTOCOL_H

#include <linux/ublk_cmd.h>
#include <sys/ioctl.h>

/* The requests that may be in flight, and the bytes that one may read or write. */
#define SERVE_DEPTH 64u
#define SERVE_MAX_IO (256u * 1024)

/* ublk's commands as Linux numbers them from 6.4 on. Older headers lack these forms. */
#define UBLK_CONTROL(number) _IOWR('u', number, struct ublksrv_ctrl_cmd)
#define UBLK_QUERY(number) _IOR('u', number, struct ublksrv_ctrl_cmd)
#define UBLK_IO(number) _IOWR('u', number, struct ublksrv_io_cmd)

#endif
