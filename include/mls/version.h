/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLS_VERSION_H
#define MLS_VERSION_H

#define MLS_VERSION "1.0.0"
#define MLS_FORMAT_VERSION 2

#endif
